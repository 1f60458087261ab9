// A pane in which a picture can be seen whole, zoomed and dragged. It needs only zoom.css.
// The pane scrolls. Places in the picture are in its own units, as { left, top, right, bottom }.

const LEGIBLE = 0.78; // the scale at which the smallest text is 10 pixels high
const BOXES = "[data-node]:not(.cluster)";

// Calls onmove(point under the pointers, where it is now, how much further apart they are).
// Returns a function that says whether the latest press was a drag.
function dragAndPinch(pane, toPicture, onmove) {
  const pointers = new Map();
  let grip = null;
  let dragged = false;
  const now = () => {
    const [a, b = a] = pointers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, gap: Math.hypot(a.x - b.x, a.y - b.y) };
  };
  const regrip = () => (grip = pointers.size ? { ...now(), point: toPicture(now()) } : null);
  pane.onpointerdown = (event) => {
    if (event.isPrimary) [dragged] = [false, pointers.clear()];
    const onScrollBar = event.target === pane && (event.offsetX > pane.clientWidth || event.offsetY > pane.clientHeight);
    if (event.button === 0 && !onScrollBar) pointers.set(event.pointerId, event);
    regrip();
  };
  pane.onpointerup = pane.onpointercancel = (event) => {
    pointers.delete(event.pointerId);
    regrip();
  };
  pane.onpointermove = (event) => {
    if (!pointers.has(event.pointerId) || !event.buttons) return;
    pointers.set(event.pointerId, event);
    const at = now();
    const shake = event.pointerType === "mouse" ? 4 : 10;
    dragged ||= at.gap > 0 || Math.hypot(at.x - grip.x, at.y - grip.y) > shake;
    if (!dragged) return;
    pane.setPointerCapture(event.pointerId);
    onmove(grip.point, at, grip.gap && at.gap ? at.gap / grip.gap : 1);
    grip.gap = at.gap;
  };
  return () => dragged;
}

// The whole picture in small, with a frame round what the pane shows. A press goes there.
function locator(parent, goTo) {
  const map = parent.appendChild(Object.assign(document.createElement("div"), { className: "tg-map" }));
  const [plan, frame] = ["canvas", "div"].map((tag) => map.appendChild(document.createElement(tag)));
  let scale = 1;
  map.onpointerdown = map.onpointermove = ({ buttons, pointerId, x, y }) => {
    if (buttons !== 1) return;
    map.setPointerCapture(pointerId);
    const { left, top } = map.getBoundingClientRect();
    goTo({ x: (x - left) / scale, y: (y - top) / scale });
  };
  return {
    draw(size, room, shapes) {
      scale = Math.min(room.width / size.width, room.height / size.height);
      [map.style.width, map.style.height] = [size.width, size.height].map((n) => `${n * scale}px`);
      [plan.width, plan.height] = [size.width, size.height].map((n) => 2 * n * scale);
      const pen = plan.getContext("2d");
      pen.scale(2 * scale, 2 * scale);
      for (const [{ left, top, right, bottom }, colour, strength] of shapes) {
        Object.assign(pen, { fillStyle: colour, globalAlpha: strength });
        pen.fillRect(left, top, right - left, bottom - top);
      }
    },
    follow({ left, top, right, bottom }, { width, height }) {
      const margins = [top, width - right, height - bottom, left];
      frame.style.inset = margins.map((n) => `${Math.max(0, n) * scale}px`).join(" ");
    },
  };
}

function viewport(parent) {
  const add = (tag, to, properties) => to.appendChild(Object.assign(document.createElement(tag), properties));
  const stage = add("div", parent, { className: "tg-stage" });
  const tools = add("div", stage, { className: "tg-tools" });
  const pane = add("div", stage, { className: "tg-pane" });
  const label = add("div", stage, { className: "tg-overview", textContent: "Overview. Zoom in to read it." });
  const map = locator(stage, (point) => put(point, middle()));
  const self = { pane, onmove() {} };

  let svg = null;
  let size = null;
  let places = new Map(); // of elements
  let [scale, whole, legible] = [1, 1, LEGIBLE]; // `whole` is the scale that shows it all
  let chosen = null; // the scale, once the reader has zoomed
  let seen = null; // the part of the picture that is in the pane
  let waiting = []; // what to do once the pane is on the page

  const centre = ({ left, top, right, bottom }) => ({ x: (left + right) / 2, y: (top + bottom) / 2 });
  const inside = () => {
    const { left, top } = pane.getBoundingClientRect();
    return new DOMRect(left + pane.clientLeft, top + pane.clientTop, pane.clientWidth, pane.clientHeight);
  };
  const middle = () => centre(inside());
  const toPicture = ({ x, y }) => {
    const { left, top } = svg.getBoundingClientRect();
    return { x: (x - left) / scale, y: (y - top) / scale };
  };
  const measure = ({ left, top, right, bottom }) => {
    const [a, b] = [toPicture({ x: left, y: top }), toPicture({ x: right, y: bottom })];
    return { left: a.x, top: a.y, right: b.x, bottom: b.y };
  };
  const place = (element) => {
    if (!places.has(element)) places.set(element, measure(element.getBoundingClientRect()));
    return places.get(element);
  };
  const holds = (area, { x, y }) => area.left < x && x < area.right && area.top < y && y < area.bottom;
  const centres = () => [...svg.querySelectorAll(BOXES)].map((box) => centre(place(box)));
  const whenShown = (job) => (pane.clientWidth && !waiting.length ? job() : waiting.push(job));

  function moved() {
    if (!svg || !pane.clientWidth) return;
    seen = measure(inside());
    map.follow(seen, size);
    self.onmove();
  }

  // Scrolls a point of the picture to a point of the screen, or as near as it will go.
  function put(point, at) {
    const there = toPicture(at);
    pane.scrollBy({ left: (point.x - there.x) * scale, top: (point.y - there.y) * scale, behavior: "instant" });
    moved();
  }

  function resize(next) {
    scale = next;
    Object.assign(svg.style, { width: `${size.width * scale}px`, height: `${size.height * scale}px` });
    stage.classList.toggle("tg-scrolls", scale > whole);
    label.hidden = scale >= LEGIBLE;
  }

  function zoom(by, at = null, point = toPicture(at ?? middle())) {
    resize((chosen = Math.min(Math.max(scale * by, whole), 5 * legible)));
    put(point, at ?? middle());
  }

  // The picture opens whole if it can be read that way, and otherwise in part, beside the map.
  function fit() {
    const style = getComputedStyle(pane);
    const [unit, largest] = ["--tg-unit", "--tg-largest"].map((name) => Number(style.getPropertyValue(name)) || 1);
    const limit = parseFloat(style.maxHeight);
    const room = () => ({ width: pane.offsetWidth - 3, height: (limit || pane.offsetHeight) - 3 });
    const fitting = () => Math.min(room().width / size.width, room().height / size.height, largest);
    stage.dataset.map = "";
    legible = LEGIBLE * unit;
    const { width } = room();
    if (fitting() < Math.max(LEGIBLE, 0.7 * legible)) stage.dataset.map = size.width > 2.5 * size.height ? "below" : "beside";
    // A picture that just fits across keeps the whole width.
    if (stage.dataset.map && room().width < size.width * legible && size.width * legible < width) stage.dataset.map = "none";
    whole = fitting();
    const across = Math.min((room().width - 14) / size.width, 1.1 * legible); // less a scroll bar
    const opening = stage.dataset.map ? Math.max(legible, across) : whole;
    if (limit) pane.style.minHeight = `${Math.min(limit, size.height * opening)}px`;
    resize(Math.max(chosen ?? opening, whole));
    if (!stage.dataset.map.startsWith("b")) return;
    const shapes = [...svg.querySelectorAll("[data-node]")].map((node) => {
      const colour = node.querySelector(`[data-part="${node.dataset.node}"]`).getAttribute("stroke");
      return [place(node), colour === "none" ? "transparent" : colour, node.matches(BOXES) ? 0.7 : 0.12];
    });
    const beside = { width: tools.offsetWidth, height: pane.offsetHeight - tools.offsetHeight - 8 };
    map.draw(size, stage.dataset.map === "beside" ? beside : { width: pane.offsetWidth, height: 44 }, shapes);
  }

  // Scrolls as little as will show an area. Of one that is too large, the top left is shown.
  function include({ left, top, right, bottom }) {
    const shift = (low, high, from, to) => Math.min(low - 12 - from, Math.max(0, high + 12 - to));
    const { x, y } = centre(seen);
    put({ x: x + shift(left, right, seen.left, seen.right), y: y + shift(top, bottom, seen.top, seen.bottom) }, middle());
  }

  // Of the views that show an area, takes one with many boxes in it.
  function frame(area) {
    const [points, start] = [centres(), centre(area)];
    let best = { count: -1 };
    for (const across of [0, -0.4, 0.4]) {
      for (const down of [0, -0.4, 0.4]) {
        const [width, height] = [seen.right - seen.left, seen.bottom - seen.top];
        put({ x: start.x + across * width, y: start.y + down * height }, middle());
        include(area);
        const count = points.filter((point) => holds(seen, point)).length;
        if (count > best.count) best = { count, point: centre(seen) };
      }
    }
    put(best.point, middle());
  }

  // Shows an outline with its title, or failing that, the boxes of it that are nearest the title.
  function enter(element) {
    const area = place(element);
    include(area);
    const boxes = [...svg.querySelectorAll(BOXES)].map(place).filter((box) => holds(area, centre(box)));
    if (!boxes.length || boxes.some((box) => holds(seen, centre(box)))) return;
    frame(boxes.reduce((a, b) => (a.left + a.top <= b.left + b.top ? a : b)));
  }

  // Of the boxes at the start, the one that is most in line with the rest.
  function beginning() {
    const [along, beside] = svg.dataset.runs === "across" ? "xy" : "yx";
    const boxes = [...svg.querySelectorAll(BOXES)].map(place);
    const mean = boxes.reduce((total, box) => total + centre(box)[beside], 0) / boxes.length;
    const cost = (box) => centre(box)[along] + 0.3 * Math.abs(centre(box)[beside] - mean);
    return boxes.reduce((a, b) => (cost(a) <= cost(b) ? a : b));
  }

  // Shows a picture, starting at the element `near`, or else where the graph begins.
  // If that takes the place of the element `from` in the picture before, it stands where that did.
  self.load = (next, near = null, from = null) => {
    const [was, before] = [from?.getBoundingClientRect(), seen];
    pane.replaceChildren((svg = next));
    const [, , width, height] = svg.getAttribute("viewBox").split(" ").map(Number);
    [size, places, seen, waiting] = [{ width, height }, new Map(), null, []];
    if (chosen < legible) chosen = null;
    resize(scale); // most often the right one, which saves laying the text out twice
    whenShown(() => {
      fit();
      moved();
      if (near && was) put({ x: centre(place(near)).x, y: place(near).top }, { x: centre(was).x, y: was.top });
      else if (near && before) put(centre(before), middle());
      else if (near && near.matches(BOXES)) frame(place(near));
      near ? enter(near) : frame(beginning());
    });
  };

  // Scrolls to these elements. If they do not all fit, the first matters most.
  self.reveal = (elements) => whenShown(() => elements.toReversed().map(place).forEach(include));

  // The same for one element, and an overview gives way to a scale that can be read.
  self.read = (element) => {
    if (scale < LEGIBLE) zoom(legible / scale, null, centre(place(element)));
    self.reveal([element]);
  };

  // Moves an element to the foot of the pane.
  self.lower = (element) => put({ x: centre(seen).x, y: place(element).bottom + 12 }, { x: middle().x, y: inside().bottom });

  // Words may have grown since they were measured, so there is more slack across than down.
  self.sees = (element) => {
    if (!seen) return true;
    const { left, top, right, bottom } = place(element);
    return left < seen.right + 100 && right > seen.left - 100 && top < seen.bottom + 20 && bottom > seen.top - 20;
  };

  let last = null; // the view before the whole picture was asked for
  const toggleWhole = () => {
    if (scale > whole) last = { scale, point: centre(seen) };
    if (scale > whole) zoom(0);
    else if (last) zoom(last.scale / scale, null, last.point);
  };
  for (const [textContent, title, onclick] of [
    ["+", "Zoom in", () => zoom(1.4)],
    ["−", "Zoom out", () => zoom(1 / 1.4)],
    ["Fit", "Fit the whole graph, or go back", toggleWhole],
  ]) {
    add("button", tools, { textContent, title, onclick, ariaLabel: title, type: "button" });
  }
  pane.onscroll = moved;
  pane.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(Math.max(-30, Math.min(30, -event.deltaY)) / 100), event);
  };
  const dragged = dragAndPinch(pane, toPicture, (point, at, by) => (by === 1 ? put(point, at) : zoom(by, at, point)));
  // The browser ends a drag with a click.
  pane.addEventListener("click", (event) => dragged() && event.stopImmediatePropagation(), true);

  // A notebook builds an output before it is on the page, and may take it off again for a while.
  new ResizeObserver(() =>
    requestAnimationFrame(() => {
      if (!svg || !pane.clientWidth) return;
      if (seen) {
        const corner = { x: centre(seen).x, y: Math.max(0, seen.top) };
        fit();
        put(corner, { x: middle().x, y: inside().top });
      }
      for (const job of waiting.splice(0)) job();
      self.onresize?.();
    }),
  ).observe(stage);
  return self;
}
