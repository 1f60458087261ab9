// <tg-zoomable> turns the still picture inside it into one that can be zoomed and dragged.
// An untrusted notebook loses both this script and that tag, and keeps the still.

customElements.get("tg-zoomable") ??
  customElements.define(
    "tg-zoomable",
    class extends HTMLElement {
      connectedCallback() {
        const image = this.querySelector("img");
        if (!image) return;
        const bytes = Uint8Array.from(atob(image.src.split(",")[1]), (letter) => letter.charCodeAt(0));
        this.innerHTML = new TextDecoder().decode(bytes); // painted by teachgrad, with users' words escaped
        const svg = this.firstElementChild;
        Object.assign(svg, { role: "img", ariaLabel: image.alt });
        viewport(this).load(svg, svg.querySelector(`[data-node="${this.dataset.near}"]`));
      }
    },
  );
