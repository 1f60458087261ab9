// Controls that step a canvas through a timeline. All of it runs in the browser.

// The first beat that shares the most of a place in the timeline of another level.
function locate(beats, place) {
  const shared = beats.map((beat) => [...place, null].findIndex((key, k) => key !== beat.place[k]));
  return shared.indexOf(Math.max(...shared));
}

function stepper(el, model) {
  const view = canvas(el, model);
  let [picture, beats, last] = [null, [], 0];
  let shown = null; // the beat in the picture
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
  const bar = make("input", controls, { type: "range", min: 0 });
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

  model.on("change:picture", pause);
  view.root.classList.add("tg-stepper");

  follow(model, ["picture", "index", "selected"], () => {
    const turned = shown && picture !== model.get("picture"); // to another level
    if (picture !== model.get("picture")) {
      [picture, beats] = [model.get("picture"), JSON.parse(model.get("beats"))];
      bar.max = last = beats.length - 1;
    }
    // The kernel may not have heard of the latest step, and a saved page has no kernel.
    const k = turned && view.pressed ? locate(beats, shown.place) : Math.min(index(), last);
    const selected = model.get("selected");
    const frame = {};
    let sources = []; // the steps that have added to the selected box's gradient
    for (const beat of beats.slice(0, k + 1)) {
      Object.assign(frame, beat.patch);
      if (beat.clears) sources = [];
      if (selected in beat.terms) sources.push(beat);
    }
    for (const { lit } of selected ? sources : [beats[k]]) {
      for (const key in lit) frame[key] = { ...frame[key], ...lit[key] };
    }
    view.show(frame);
    // A box that was opened stays in view, and so does the step if it is inside.
    const inside = beats[k].place.includes(model.get("near").replace(/f$/, ""));
    if (!selected && shown !== beats[k] && (!turned || inside)) view.reveal(Object.keys(beats[k].lit));
    shown = beats[k];

    bar.value = k;
    counter.textContent = `Step ${k} of ${last}`;
    say(sentence, beats[k].sentence);
    back.setAttribute("aria-disabled", k === 0);
    next.setAttribute("aria-disabled", k === last);
    const terms = sources.map((beat) => `• ${beat.terms[selected]}`).join("\n");
    const what = model.get("forward") ? "tangent" : "gradient";
    const sum = terms
      ? `The selected box's ${what} so far is the sum of:\n${terms}`
      : `No ${what} has reached the selected box yet.`;
    say(origin, selected ? sum : "");
    if (k !== index()) go(k);
    view.inspect();
  });
  return view;
}
