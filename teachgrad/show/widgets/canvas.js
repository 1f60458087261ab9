// A picture whose boxes open, close and can be inspected, and whose words and colours are patched.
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
// Laying out text is slow, so words outside the pane wait until it moves or the patches pause.
function patcher(svg, view) {
  const parts = new Map([...svg.querySelectorAll("[data-part]")].map((e) => [e.dataset.part, e]));
  const words = (part) => {
    const holder = part.lastElementChild ?? part;
    return holder.firstChild ?? holder.appendChild(new Text());
  };
  const fields = new Map(); // each that has been patched: { key, name, part, first, shown }
  const late = new Map();
  const write = (field, value) => {
    if (field.name === "text") words(field.part).data = value;
    else field.part.setAttribute(field.name, value);
    field.shown = value;
    late.delete(field);
  };
  const catchUp = (wanted) => {
    for (const [field, value] of [...late].filter(([{ part }]) => wanted(part))) write(field, value);
  };
  view.onmove = () => catchUp(view.sees);
  let timer = null;
  return (patch) => {
    for (const key in patch) {
      const part = parts.get(key);
      for (const name in part && patch[key]) {
        if (fields.has(`${key} ${name}`)) continue;
        const first = name === "text" ? words(part).data : part.getAttribute(name);
        fields.set(`${key} ${name}`, { key, name, part, first, shown: first });
      }
    }
    late.clear();
    for (const field of fields.values()) {
      const value = patch[field.key]?.[field.name] ?? field.first;
      if (value !== field.shown) late.set(field, value);
    }
    catchUp((part) => part.tagName !== "text" || view.sees(part));
    clearTimeout(timer);
    if (late.size) timer = setTimeout(catchUp, 400, () => true);
  };
}

// Makes buttons of the boxes that open or can be selected, and of the outlines that close.
function makeButtons(svg, selectable, press) {
  for (const node of svg.querySelectorAll("[data-node]")) {
    const { node: key, open, close } = node.dataset;
    if (!open && !close && !selectable.includes(key)) continue;
    node.setAttribute("tabindex", 0);
    node.setAttribute("role", "button");
    if (open || close) node.setAttribute("aria-expanded", Boolean(close));
    takeKeys(node, { Enter: () => void press(node), " ": () => void press(node) });
  }
}

// Returns { root, footer, load(), show(patch), reveal(keys of parts), inspect() }.
function canvas(el, model) {
  const root = make("div", el, { className: "tg-canvas tex2jax_ignore mathjax_ignore", tabIndex: -1 });
  const view = viewport(root);
  const footer = make("div", root, { className: "tg-footer" });
  const refusal = make("div", footer, { className: "tg-refusal", role: "status" });
  const caption = make("div", root, { className: "tg-hint tg-caption" });
  const detail = make("div", root, { className: "tg-detail" });
  const panel = inspector(detail, model.answers ?? liveAnswers(model));
  const self = { root, footer, pressed: null }; // `pressed` is waiting to open or close
  const find = (key, name = "node") => view.pane.querySelector(`[data-${name}="${key}"]`);
  const selected = () => find(model.get("selected"));
  const select = (key) => send(model, "selected", key);

  function press(node) {
    const { node: key = "", open, close } = node?.dataset ?? {};
    refusal.textContent = "";
    if (!open && !close) return select(model.get("selected") === key ? "" : key);
    self.pressed = node;
    root.ariaBusy = true;
    model.send(open ? { open } : { close });
  }
  // The second click of a double click would land on another picture.
  view.pane.onclick = (event) => event.detail < 2 && press(event.target.closest("[role=button]"));
  model.on("msg:custom", (message) => {
    if (!("refusal" in message)) return;
    [refusal.textContent, root.ariaBusy] = [message.refusal, false];
    if (message.refusal) self.pressed = null;
  });
  takeKeys(root, { Escape: () => model.get("selected") !== "" && select("") });
  yieldKeys(root);

  // Fields that change together are announced one by one, so each user of the picture calls this.
  let picture = null;
  let patch = null;
  let revealed = [];
  self.load = () => {
    if (picture === model.get("picture")) return;
    picture = model.get("picture"); // painted by teachgrad, with users' words escaped
    const svg = Object.assign(document.createElement("div"), { innerHTML: picture }).firstElementChild;
    const key = model.get("near");
    const near = svg.querySelector(`[data-open="${key}"]`) ?? svg.querySelector(`[data-node="${key}"]`);
    const focused = view.pane.matches(":focus-within");
    makeButtons(svg, model.get("selectable"), press);
    [patch, revealed] = [patcher(svg, view), []];
    view.load(svg, near, self.pressed);
    if (focused) (near?.hasAttribute("tabindex") ? near : root).focus({ preventScroll: true });
    if (self.pressed) view.pane.scrollIntoView({ block: "nearest" });
    queueMicrotask(() => (self.pressed = null)); // once every listener has seen the new picture
  };
  self.show = (changes) => {
    self.load();
    patch(changes);
  };
  self.reveal = (keys) => view.reveal((revealed = keys.map((key) => find(key, "part")).filter(Boolean)));

  let inspected = "";
  self.inspect = () => {
    const [box, step] = [model.get("selected"), model.get("index") ?? 0];
    const [, key = "", known] = model.get("stages")[box]?.findLast(([from]) => from <= step) ?? [];
    panel.show(key, { known, same: box === inspected });
    inspected = box;
  };
  // What a click or a key adds below the picture is brought into sight.
  let height = 0;
  new ResizeObserver(() => {
    const own = document.activeElement?.closest(".tg-pane, .tg-detail");
    const [grown, top] = [detail.offsetHeight > height, root.getBoundingClientRect().top];
    height = detail.offsetHeight;
    if (!grown || !root.contains(own)) return;
    detail.scrollIntoView({ block: "nearest" });
    if (root.getBoundingClientRect().top < top && selected()) view.lower(selected());
  }).observe(detail);
  view.onresize = () => view.reveal(selected() ? [selected()] : revealed);

  follow(model, ["picture", "patch"], () => self.show(JSON.parse(model.get("patch"))));
  follow(model, ["caption"], () => (caption.textContent = model.get("caption")));
  follow(model, ["selected", "stages"], () => self.inspect());
  follow(model, ["picture", "selected"], () => {
    self.load();
    for (const node of view.pane.querySelectorAll("[role=button]:not([aria-expanded])")) {
      node.setAttribute("aria-pressed", node.dataset.node === model.get("selected"));
    }
    if (selected()) view.read(selected());
  });
  return self;
}
