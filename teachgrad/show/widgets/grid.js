// One heat map: as many cells as fit, with their numbers, and a small map of the rest.
// inspector.py describes `about` and a sheet. An index has one number for each axis.

const GRID_ROWS = 8;
const LIT = "#f59e0b";

const clampTo = (k, low, high) => Math.max(low, Math.min(high, k));
const placeOf = (index, shape) => index.reduce((place, k, axis) => place * shape[axis] + k, 0);
const subscript = (index) => (index.length ? `[${index.join(", ")}]` : "");
const readNumber = (words) => Number(words.replaceAll("−", "-").replace("∞", "Infinity"));

function indexAt(place, shape) {
  const index = [];
  for (const n of [...shape].reverse()) {
    index.unshift(place % n);
    place = Math.floor(place / n);
  }
  return index;
}

// The first element of the sheet that holds an index.
function cornerOf(index, { block }) {
  return index.map((k, axis) => (axis < index.length - 2 ? k : k - (k % block)));
}

// The colours are translucent, so they suit a light page and a dark one.
function heat(words, top, strength) {
  const x = readNumber(words);
  if (Number.isNaN(x)) return "rgb(168 85 247 / 0.6)";
  const depth = x ? Math.min(1, Math.abs(x) / top) : 0;
  return `rgb(${x < 0 ? "59 130 246" : "239 68 68"} / ${depth * strength})`;
}

// `onpick(index)` is called for a click on a cell, and `onmove(index)` for a key or the small map.
// `role` is "value" or "gradient".
function heatGrid(parent, role, { onpick, onmove }) {
  const figure = make("figure", parent, { className: "tg-heat" });
  const caption = make("figcaption", figure);
  const body = make("div", figure, { className: "tg-heat-body" });
  const map = make("canvas", body, { title: "The whole slice. Click or drag to move." });
  const grid = make("div", body, { className: "tg-grid", tabIndex: 0 });
  const legend = make("div", figure, { className: "tg-legend" });
  grid.setAttribute("role", "grid");
  let now = null; // what was last drawn
  let first = [0, 0]; // the row and column at the top left

  const lastTwo = (numbers, fill) => [fill, fill, ...numbers].slice(-2);
  const full = (row, column) =>
    [...now.cursor.slice(0, -2), ...[row, column].slice(2 - Math.min(2, now.cursor.length))];
  const go = (index) => onmove((now.cursor = index)); // the next key may come before the answer
  const moveTo = (row, column) => {
    const [rows, columns] = lastTwo(now.about.shape, 1);
    go(full(clampTo(row, 0, rows - 1), clampTo(column, 0, columns - 1)));
  };
  const by = (down, across) => () => {
    const [row, column] = lastTwo(now.cursor, 0);
    moveTo(row + down, column + across);
  };
  const turn = (slices) => () => {
    const shape = now.about.shape.slice(0, -2);
    if (!shape.length) return by(slices * GRID_ROWS, 0)();
    const last = shape.reduce((a, b) => a * b) - 1;
    const slice = clampTo(placeOf(now.cursor.slice(0, -2), shape) + slices, 0, last);
    go([...indexAt(slice, shape), ...now.cursor.slice(-2)]);
  };
  const pick = () => void onpick(now.cursor);
  takeKeys(grid, {
    ArrowUp: by(-1, 0),
    ArrowDown: by(1, 0),
    ArrowLeft: by(0, -1),
    ArrowRight: by(0, 1),
    Home: by(0, -Infinity),
    End: by(0, Infinity),
    PageUp: turn(-1),
    PageDown: turn(1),
    Enter: pick,
    " ": pick,
  });
  grid.onclick = ({ target }) => {
    const at = target.closest("[data-at]")?.dataset.at;
    if (at !== undefined) onpick(at ? at.split(",").map(Number) : []);
  };
  map.onpointerdown = map.onpointermove = (event) => {
    if (event.type === "pointerdown") map.setPointerCapture(event.pointerId);
    else if (!map.hasPointerCapture(event.pointerId)) return;
    const { left, top, width, height } = map.getBoundingClientRect();
    const parts = [(event.clientY - top) / height, (event.clientX - left) / width];
    const { start, size } = now;
    moveTo(...parts.map((part, k) => start[k] + clampTo(Math.floor(part * size[k]), 0, size[k] - 1)));
  };

  function drawMap() {
    const { start, size, seen, words, top, lit, about, mapSize } = now;
    const [height, width] = mapSize.map((side) => Math.round(side * devicePixelRatio));
    Object.assign(map, { width, height });
    Object.assign(map.style, { width: `${mapSize[1]}px`, height: `${mapSize[0]}px` });
    const pen = map.getContext("2d");
    const box = (row, column, rows = 1, columns = 1) => {
      const x = Math.floor((column * width) / size[1]);
      const y = Math.floor((row * height) / size[0]);
      const right = Math.floor(((column + columns) * width) / size[1]);
      const bottom = Math.floor(((row + rows) * height) / size[0]);
      return [x, y, Math.max(1, right - x), Math.max(1, bottom - y)];
    };
    const cell = (k) => [Math.floor(k / size[1]), k % size[1]];
    words.forEach((number, k) => {
      pen.fillStyle = heat(number, top, lit ? 0.5 : 1);
      pen.fillRect(...box(...cell(k)));
    });
    pen.fillStyle = LIT;
    const corner = placeOf(full(...start), about.shape);
    const columns = about.shape.at(-1);
    for (let k = 0; lit && k < words.length; k++) {
      const [row, column] = cell(k);
      if (lit.has(corner + row * columns + column)) pen.fillRect(...box(row, column));
    }
    pen.strokeStyle = getComputedStyle(figure).color;
    pen.lineWidth = 1.5 * devicePixelRatio;
    pen.strokeRect(...box(first[0] - start[0], first[1] - start[1], ...seen));
  }

  function drawCells() {
    const { about, cursor, start, size, seen, words, top, lit, chosen, frame, cellWidth } = now;
    const range = (k) => Array.from({ length: seen[k] }, (_, j) => first[k] + j);
    const axes = about.shape.length;
    const line = () => make("div", grid, { role: "row" });
    grid.replaceChildren();
    grid.style.gridTemplateColumns = `${axes > 1 ? "auto" : ""} repeat(${seen[1]}, ${cellWidth}px)`;
    if (axes) {
      const head = line();
      for (const textContent of axes > 1 ? ["", ...range(1)] : range(1)) {
        make("span", head, { role: "columnheader", textContent });
      }
    }
    for (const row of range(0)) {
      const cells = line();
      if (axes > 1) make("span", cells, { role: "rowheader", textContent: row });
      for (const column of range(1)) {
        const index = full(row, column);
        const place = placeOf(index, about.shape);
        const textContent = words[(row - start[0]) * size[1] + column - start[1]];
        const cell = make("span", cells, { role: "gridcell", textContent });
        cell.title = `${about[role].title}${subscript(index)} = ${textContent}`;
        cell.dataset.at = index.join();
        cell.style.background = heat(textContent, top, 0.6);
        cell.classList.toggle("tg-lit", Boolean(lit?.has(place)));
        cell.classList.toggle("tg-unlit", Boolean(lit && !lit.has(place)));
        cell.setAttribute("aria-selected", place === chosen);
        if (index.join() !== cursor.join()) continue;
        cell.classList.add("tg-cursor");
        grid.setAttribute("aria-label", cell.title);
      }
    }
    if (!frame) return;
    const lines = (k) =>
      [frame[k], frame[k] + frame[k + 2]].map((end) => clampTo(end - first[k], 0, seen[k]) + 2);
    const [down, across] = [lines(0), lines(1)];
    if (down[0] === down[1] || across[0] === across[1]) return;
    const { style } = make("div", grid, { className: "tg-window" });
    Object.assign(style, { gridRow: down.join(" / "), gridColumn: across.join(" / ") });
  }

  // `lit` is a set of places, and `chosen` one place. `frame` is [row, column, height, width] of
  // a window to outline. Returns whether all the rows, and all the columns, are in view.
  function draw({ about, sheet, cursor, room, title, lit, chosen, frame }) {
    const shape = lastTwo(about.shape, 1);
    const start = lastTwo(cornerOf(cursor, about), 0);
    const size = shape.map((n, k) => Math.min(about.block, n - start[k]));
    const words = sheet[role].split(" ");
    const sized = lit ? words : Object.values(sheet).join(" ").split(" "); // so a pair lines up
    const longest = sized.reduce((most, number) => Math.max(most, number.length), 0);
    const cellWidth = Math.max(30, 6.7 * longest + 7);
    const columnsIn = (width) => clampTo(Math.floor((width - 26) / cellWidth), 1, size[1]);
    const tall = size[0] > GRID_ROWS;
    const unit = Math.min((room < 400 ? 84 : 128) / size[1], 200 / size[0], 12);
    const mapSize = tall
      ? size.map((n) => Math.max(24, n * unit))
      : [Math.max(16, size[0] * 4), Math.min(room - 8, size[1] * 12)];
    const seen = [Math.min(GRID_ROWS, size[0]), columnsIn(room - (tall ? mapSize[1] + 8 : 0))];
    first = lastTwo(cursor, 0).map((at, k) => {
      const [low, high] = frame ? [frame[k], frame[k] + frame[k + 2] - 1] : [at, at];
      const near = at >= first[k] - 1 && at <= first[k] + seen[k];
      const from = near ? first[k] : at - (seen[k] >> 1); // a jump puts the cursor in the middle
      const framed = Math.min(Math.max(from, high - seen[k] + 1), low);
      return clampTo(clampTo(framed, at - seen[k] + 1, at), start[k], start[k] + size[k] - seen[k]);
    });
    const top = readNumber(about[role].top);
    now = { about, cursor, start, size, seen, words, top, lit, chosen, frame, cellWidth, mapSize };

    const ranges = [0, 1].map((k) => (size[k] < shape[k] ? `${start[k]}:${start[k] + size[k]}` : ":"));
    const slice = full(...ranges);
    const sliced = slice.some((part) => part !== ":");
    caption.textContent = (title ?? "") + about[role].title + (sliced ? subscript(slice) : "");
    figure.style.maxWidth = `${room}px`;
    figure.dataset.role = role;
    body.classList.toggle("tg-tall", tall);
    map.hidden = !tall && seen[1] === size[1];
    drawCells();
    if (!map.hidden) drawMap();
    legend.replaceChildren();
    if (top && about.shape.length && !lit) {
      legend.append(`−${about[role].top}`, make("i", legend), about[role].top);
    }
    return seen.map((n, k) => n === shape[k]);
  }
  return { figure, draw };
}
