// Sliders, a chart and a sentence above a canvas. The kernel computes; this only reports moves.

// A number as it was typed. One that runs on, such as 1/3, is cut to six digits.
function readout(x) {
  const typed = Number(x.toPrecision(10));
  const whole = Math.abs(typed - x) <= 1e-14 * Math.abs(x);
  return (whole ? String(typed) : x.toPrecision(6)).replace("-", "−");
}

// Where a drag to x stops: the nearest of a whole step, the start and the two ends.
function nearestStop({ anchor, step, start, min, max }, x) {
  const stop = tidy(anchor + step * Math.round((x - anchor) / step), step);
  const stops = [start, min, max, stop].filter((s) => min <= s && s <= max);
  const slack = (s) => (s === start ? (max - min) / 500 : 0); // so that a pointer can hit it
  const distance = (s) => Math.abs(s - x) - slack(s);
  return stops.reduce((best, s) => (distance(s) < distance(best) ? s : best));
}

// So many steps on from x. Steps that cancel come back to exactly the start.
function stepped({ step, start, min, max }, x, steps) {
  const next = tidy(x + steps * step, step);
  return Math.min(max, Math.max(min, Math.abs(next - start) < 1e-6 * step ? start : next));
}

// Without the rounding error of a sum: 0.3, not 0.30000000000000004.
function tidy(x, step) {
  const digits = Math.floor(Math.log10(Math.abs(x))) - Math.floor(Math.log10(step)) + 12;
  return digits < 3 ? 0 : Number(x.toPrecision(Math.min(digits, 15)));
}

// Sets only what differs, since each write makes the notebook work out its styles again.
function assign(element, properties) {
  for (const [name, x] of Object.entries(properties)) if (String(element[name]) !== String(x)) element[name] = x;
}

// Brings a chart up to date in place, for the same reason. Every chart has the same parts.
function redraw(chart, svg) {
  const next = Object.assign(document.createElement("template"), { innerHTML: svg }).content; // names are escaped
  if (!chart.firstChild) return chart.append(next);
  const old = chart.querySelectorAll("[data-part]");
  next.querySelectorAll("[data-part]").forEach((part, k) => part.isEqualNode(old[k]) || old[k].replaceWith(part));
}

// One row: a name, a slider, and a field to type in. Returns update().
function sliderRow(grid, model, k) {
  const row = () => model.get("rows")[k];
  const current = () => model.get("position").numbers[k];
  const name = make("span", grid);
  const bar = make("input", grid, { type: "range", step: "any" });
  const field = make("input", grid, { type: "text", spellcheck: false });

  let origin = null; // the number when the present drag, or held key, began
  const move = (x) => {
    origin ??= current();
    if (x === current()) return update();
    const numbers = model.get("position").numbers.map((old, j) => (j === k ? x : old));
    send(model, "position", { numbers, moved: k, from: origin });
  };
  const end = () => (origin = null);
  bar.onpointerup = bar.onchange = bar.onkeyup = bar.onblur = end;
  bar.oninput = () => move(nearestStop(row(), Number(bar.value)));
  const by = (steps) => () => move(stepped(row(), current(), steps));
  takeKeys(bar, {
    ArrowRight: by(1), ArrowUp: by(1), ArrowLeft: by(-1), ArrowDown: by(-1),
    PageUp: by(10), PageDown: by(-10), Home: () => move(row().min), End: () => move(row().max),
  });

  field.oninput = () => field.setCustomValidity("");
  field.onblur = () => update();
  takeKeys(field, { Enter: () => field.onchange() }); // JupyterLab keeps Enter from ending an edit
  field.onchange = () => {
    if (field.value === readout(current())) return; // which may be rounded
    const { min, max, description } = row();
    const x = Number(field.value.trim().replace("−", "-") || NaN);
    if (min <= x && x <= max) {
      move(x);
      return end();
    }
    const range = `from ${readout(min)} to ${readout(max)}`;
    field.setCustomValidity(
      Number.isNaN(x)
        ? `Type one number ${range}, with a point for decimals, as in 2.5.`
        : `This slider runs ${range}. For more, give ${description} another start or range in the cell.`,
    );
    field.reportValidity();
  };

  function update() {
    const { description, min, max, disabled } = row();
    const words = readout(current());
    assign(name, { textContent: description });
    assign(bar, { min, max, disabled, value: current(), ariaLabel: description, ariaValueText: words });
    assign(field, { disabled, value: words, title: current(), ariaLabel: `Value of ${description}` });
    if (field.validity.customError) field.setCustomValidity("");
  }
  return update;
}

function sliders(el, model) {
  const view = canvas(el, model);
  const panel = make("div", view.root, { className: "tg-panel" });
  view.root.prepend(panel);
  view.root.classList.add("tg-sliders");
  const side = make("div", panel, { className: "tg-side" });
  const chart = make("div", panel, { className: "tg-chart" });

  const grid = make("div", make("div", side, { className: "tg-rows" }));
  const updates = model.get("rows").map((_, k) => sliderRow(grid, model, k));
  follow(model, ["rows", "position"], () => updates.forEach((update) => update()));

  const line = make("div", side, { className: "tg-result" });
  const result = make("output", line);
  const reset = () => ({ numbers: model.get("rows").map((row) => row.start), reset: true });
  if (updates.length) button(line, "Reset", "Reset", () => send(model, "position", reset()));
  follow(model, ["result"], () => {
    const [name, x] = model.get("result");
    result.textContent = x === null ? `${name} has no value here` : `${name} = ${readout(x)}`;
  });

  const said = make("div", side, { className: "tg-said" });
  said.setAttribute("aria-live", "polite");
  const classes = { message: "tg-problem", sentence: "tg-move", hint: "tg-hint" };
  for (const [name, className] of Object.entries(classes)) {
    const words = make("div", said, { className });
    follow(model, [name], () => (words.textContent = model.get(name).replaceAll(" = ", "\xa0=\xa0")));
  }
  follow(model, ["chart"], () => redraw(chart, model.get("chart")));
}
