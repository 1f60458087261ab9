// A saved page. In place of a kernel it holds a scene for each level, and the inspector's answers.

async function savedPage(main, { scenes: packed, answers }) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const scenes = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const state = { patch: "{}", selected: "", index: 0, ...scenes[0] };
  const listeners = {};
  const emit = (event, message) => listeners[event]?.forEach((listener) => listener(message));
  const change = (changes) => {
    Object.assign(state, changes);
    for (const name in changes) emit(`change:${name}`);
  };
  const { root } = main(document.querySelector("main"), {
    answers: savedAnswers(answers),
    get: (name) => state[name],
    set: (name, value) => state[name] === value || change({ [name]: value }),
    on: (event, listener) => (listeners[event] ??= []).push(listener),
    save_changes() {},
    send({ open, close }) {
      const [scene, near] = state.leads[open ?? close] ?? [];
      if (near) change({ ...scenes[scene], near, selected: "" });
      const refusal = "This saved page has no room for that level. Open it in a notebook.";
      emit("msg:custom", { refusal: near ? "" : refusal });
    },
  });
  root.focus({ preventScroll: true });
}
