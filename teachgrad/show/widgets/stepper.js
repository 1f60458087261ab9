// Controls that step a canvas through a timeline. All of it runs in the browser.

function stepper(el, model) {
  const view = canvas(el, model);
  const beats = JSON.parse(model.get("beats"));
  const last = beats.length - 1;
  const index = () => model.get("index");
  const go = (k) => send(model, "index", Math.max(0, Math.min(last, k)));

  let timer = null;
  const pause = () => {
    timer = clearInterval(timer);
    play.textContent = "Play";
  };
  const jump = (k) => (pause(), go(k));
  const toggle = () => {
    if (timer) return pause();
    go(index() === last ? 0 : index() + 1);
    play.textContent = "Pause";
    timer = setInterval(() => (index() < last && el.isConnected ? go(index() + 1) : pause()), 1500);
  };

  const controls = make("div", view.footer, { className: "tg-controls" });
  const back = button(controls, "← Back", "Back one step", () => jump(index() - 1));
  const next = button(controls, "Next →", "Next step", () => jump(index() + 1));
  const play = button(controls, "Play", "Play or pause", toggle);
  const bar = make("input", controls, { type: "range", min: 0, max: last });
  const counter = make("span", controls);
  const sentence = make("div", view.footer, { className: "tg-sentence" });
  const origin = make("div", view.footer, { className: "tg-origin" });
  bar.oninput = () => jump(Number(bar.value));
  bar.setAttribute("aria-label", "Step");
  for (const words of [sentence, origin]) words.setAttribute("aria-live", "polite");

  view.root.tabIndex = 0;
  takeKeys(view.root, {
    ArrowLeft: () => jump(index() - 1),
    ArrowRight: () => jump(index() + 1),
    Home: () => jump(0),
    End: () => jump(last),
  });
  // The picture lights either a step or a selection, so each ends the other.
  model.on("change:index", () => model.get("selected") && send(model, "selected", ""));
  model.on("change:selected", () => model.get("selected") && pause());

  follow(model, ["index", "selected"], () => {
    const k = index();
    const selected = model.get("selected");
    const frame = {};
    let sources = []; // the steps that have added to the selected box's gradient
    for (const beat of beats.slice(0, k + 1)) {
      Object.assign(frame, beat.patch);
      if (beat.clears) sources = [];
      if (selected && beat.box === selected) sources.push(beat);
    }
    for (const { lit } of selected ? sources : [beats[k]]) {
      for (const key in lit) frame[key] = { ...frame[key], ...lit[key] };
    }
    view.show(frame);
    if (!selected) view.reveal(Object.keys(beats[k].lit)[0]);

    bar.value = k;
    counter.textContent = `Step ${k} of ${last}`;
    say(sentence, beats[k].sentence);
    back.setAttribute("aria-disabled", k === 0);
    next.setAttribute("aria-disabled", k === last);
    const terms = sources.map((beat) => `• ${beat.term}`).join("\n");
    const sum = terms
      ? `The selected box's gradient so far is the sum of:\n${terms}`
      : "No gradient has reached the selected box yet.";
    say(origin, selected ? sum : "Click a box to see where its gradient came from.");
    origin.classList.toggle("tg-hint", !selected);
  });
}
