// A picture that can be patched, panned, zoomed and clicked.
// `model` is a Jupyter widget's model, or the stand-in that a saved page makes.

function make(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function button(parent, text, title, onclick) {
  const element = make("button", parent, { textContent: text, title, onclick, type: "button" });
  element.setAttribute("aria-label", title);
  return element;
}

// Sets an element's text so that lines break only at spaces, and not inside ∂y/∂a or 1e−5.
function say(element, text) {
  element.replaceChildren();
  for (const piece of text.split(/(\s+)/)) {
    if (piece.trim()) make("span", element, { className: "tg-word", textContent: piece });
    else element.append(piece);
  }
}

// Takes these keys, pressed alone, from the notebook. An action returns false to pass its key on.
function takeKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.shiftKey || event.ctrlKey || event.altKey || event.metaKey || event.isComposing) return;
    if (!actions[event.key] || actions[event.key]() === false) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  });
}

// Notebooks ignore their shortcuts while a text field has the focus, or in some, any part of a
// widget. So Esc, and the keys that run a cell or save, first give the focus back to the cell.
function yieldKeys(root) {
  root.addEventListener("keydown", ({ key, target, shiftKey, ctrlKey, altKey, metaKey }) => {
    const runs = key === "Enter" && (shiftKey || ctrlKey || altKey || metaKey);
    const saves = key === "s" && (ctrlKey || metaKey);
    if (!runs && !saves && key !== "Escape") return;
    const outside = (root.closest(".tg-live") ?? root).parentElement;
    outside.closest("[tabindex]")?.focus({ preventScroll: true });
    if (saves) setTimeout(() => target.focus({ preventScroll: true }));
  });
}

function send(model, name, value) {
  model.set(name, value);
  model.save_changes();
}

// Calls `update` now, and whenever one of the model's fields changes.
function follow(model, names, update) {
  for (const name of names) model.on(`change:${name}`, update);
  update();
}

// Returns show(patch), which lays a patch over the picture as it was first painted.
function patcher(svg) {
  const parts = new Map([...svg.querySelectorAll("[data-part]")].map((e) => [e.dataset.part, e]));
  const words = (part) => part.lastElementChild ?? part;
  const read = (part, name) => (name === "text" ? words(part).textContent : part.getAttribute(name));
  const write = (part, name, value) => {
    if (read(part, name) === value) return;
    if (name === "text") words(part).textContent = value;
    else part.setAttribute(name, value);
  };
  const original = new Map();
  return (patch) => {
    for (const [key, change] of Object.entries(patch)) {
      if (!parts.has(key)) continue;
      if (!original.has(key)) original.set(key, {});
      for (const name in change) original.get(key)[name] ??= read(parts.get(key), name);
    }
    for (const [key, first] of original) {
      for (const name in first) write(parts.get(key), name, patch[key]?.[name] ?? first[name]);
    }
  };
}

// Drag to pan. Pinch, Ctrl + wheel or the buttons to zoom. Returns reveal(key of a part).
function panAndZoom(svg, tools) {
  const whole = svg.getAttribute("viewBox").split(" ").map(Number);
  let box = whole;
  svg.style.minHeight = `${Math.min(whole[3], 360)}px`; // room to zoom into
  const view = (next) => svg.setAttribute("viewBox", (box = next).join(" "));
  const at = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
  const zoom = (by, { x, y } = { x: box[0] + box[2] / 2, y: box[1] + box[3] / 2 }) => {
    by = Math.min(Math.max(by, 60 / box[2]), whole[2] / box[2]);
    view([x + (box[0] - x) * by, y + (box[1] - y) * by, box[2] * by, box[3] * by]);
  };
  button(tools, "+", "Zoom in", () => zoom(0.7));
  button(tools, "−", "Zoom out", () => zoom(1 / 0.7));
  button(tools, "Fit", "Fit the whole graph", () => view([...whole]));
  svg.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(Math.max(-30, Math.min(30, event.deltaY)) / 100), at(event.clientX, event.clientY));
  };
  let press = null; // where the button went down, on the screen and in the picture
  let dragged = false;
  svg.onpointerdown = ({ button, clientX, clientY }) => {
    press = button === 0 ? { clientX, clientY, point: at(clientX, clientY) } : null;
    dragged = false;
  };
  svg.onpointerup = svg.onpointercancel = () => (press = null);
  svg.onpointermove = ({ buttons, pointerId, clientX, clientY }) => {
    if (!press || !buttons) return;
    dragged ||= Math.hypot(clientX - press.clientX, clientY - press.clientY) > 4; // not a shaky click
    if (!dragged) return;
    svg.setPointerCapture(pointerId);
    const { x, y } = at(clientX, clientY);
    view([box[0] + press.point.x - x, box[1] + press.point.y - y, box[2], box[3]]);
  };
  // The browser ends a drag with a click.
  svg.addEventListener("click", (event) => dragged && event.stopImmediatePropagation(), true);
  return (key) => {
    const part = svg.querySelector(`[data-part="${key}"]`);
    const seen = svg.getBoundingClientRect();
    if (!part || !seen.width) return;
    const scale = svg.getScreenCTM().a;
    if (box === whole && scale < 0.55) zoom(scale / 0.8); // too small to read
    const { left, right, top, bottom } = part.getBoundingClientRect();
    if (left >= seen.left && right <= seen.right && top >= seen.top && bottom <= seen.bottom) return;
    const { x, y } = at((left + right) / 2, (top + bottom) / 2);
    view([x - box[2] / 2, y - box[3] / 2, box[2], box[3]]);
  };
}

// Boxes can be selected by mouse or keyboard. A second click, or one elsewhere, ends a selection.
function selection(svg, model) {
  const toggle = (key) => send(model, "selected", model.get("selected") === key ? "" : key);
  svg.onclick = (event) => toggle(event.target.closest("[role=button]")?.dataset.node ?? "");
  for (const node of svg.querySelectorAll("[data-node]")) {
    const key = node.dataset.node;
    if (!model.get("selectable").includes(key)) continue;
    node.setAttribute("tabindex", 0);
    node.setAttribute("role", "button");
    takeKeys(node, { Enter: () => toggle(key), " ": () => toggle(key) });
  }
}

function canvas(el, model) {
  const root = make("div", el, { className: "tg-canvas tex2jax_ignore mathjax_ignore" });
  const stage = make("div", root, { className: "tg-stage" });
  const footer = make("div", root);
  const detail = make("div", root, { className: "tg-detail" });
  const self = { root, footer };
  root.tabIndex = -1;
  takeKeys(root, { Escape: () => model.get("selected") !== "" && send(model, "selected", "") });
  yieldKeys(root);

  follow(model, ["picture"], () => {
    stage.innerHTML = model.get("picture"); // painted by teachgrad, with users' words escaped
    const svg = stage.querySelector("svg");
    if (!svg) return (self.show = () => {});
    self.show = patcher(svg);
    if (model.get("zoomable")) {
      self.reveal = panAndZoom(svg, make("div", stage, { className: "tg-tools" }));
    }
    selection(svg, model);
  });
  follow(model, ["picture", "patch"], () => self.show(JSON.parse(model.get("patch"))));
  follow(model, ["detail"], () => (detail.innerHTML = model.get("detail")));
  follow(model, ["picture", "selected"], () => {
    for (const node of stage.querySelectorAll("[role=button]")) {
      node.setAttribute("aria-pressed", node.dataset.node === model.get("selected"));
    }
  });
  return self;
}
