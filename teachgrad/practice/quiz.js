// A question under a canvas. The kernel judges each answer, so the page never holds the next one.

function quiz(el, model) {
  const view = canvas(el, model);
  view.root.classList.add("tg-quiz");
  const question = make("div", view.footer, { className: "tg-sentence" });
  const form = make("div", view.footer, { className: "tg-controls" });
  const field = make("input", form, { type: "text", autocomplete: "off" });
  const feedback = make("div", view.footer, { className: "tg-sentence tg-origin" });
  // The index lets the kernel ignore a second press that was meant for the previous question.
  const tell = (action) => {
    model.send({ action, answer: field.value, index: model.get("index") });
    (model.get("lit").length ? field : view.root).focus({ preventScroll: true });
  };
  button(form, "Check", "Check", () => tell("answer"));
  button(form, "Reveal", "Reveal", () => tell("reveal"));
  const again = button(view.footer, "Start again", "Start again", () => tell("restart"));
  takeKeys(field, { Enter: () => tell("answer") });
  field.setAttribute("aria-label", "Your answer");
  field.style.cssText = `flex: 0 1 22em; font: inherit; color: inherit; padding: 2px 6px;
    background: var(--jp-layout-color1, white); border: 1px solid #94a3b8; border-radius: 4px`;
  question.style.cssText = "min-height: 0; margin-top: 8px";
  for (const words of [question, feedback]) words.setAttribute("aria-live", "polite");

  follow(model, ["index"], () => (field.value = ""));
  follow(model, ["question", "message", "lit"], () => {
    const asking = model.get("lit").length > 0;
    const focused = view.root.matches(":focus, :has(.tg-footer:focus-within)");
    say(question, model.get("question"));
    say(feedback, model.get("message"));
    form.style.display = asking ? "" : "none";
    again.style.display = asking ? "none" : "";
    // Not to "Start again", where one Enter too many would clear the score.
    if (focused) (asking ? field : view.root).focus({ preventScroll: true });
  });
  follow(model, ["lit"], () => {
    view.load();
    view.reveal(model.get("lit"));
  });
}
