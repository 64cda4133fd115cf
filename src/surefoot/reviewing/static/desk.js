// One sample beside all that can be answered. Check shows it, and so does a sample's own dialog.

import { button, confidence, fill, h, hasModifier } from "./dom.js";
import { sampleChanged } from "./input.js";
import { freeKeys } from "./keys.js";
import { classPicker } from "./picker.js";
import { answerInWords, answersSoFar, content, enlarge } from "./sample.js";
import { call, store } from "./store.js";

const CLASSES_WITH_EXAMPLES = 10;

/** `onAnswer` gets {kind, label, description}. `extra` is one more action's button. */
export function desk(onAnswer, extra) {
  let sample,
    keyed = new Map(),
    examplesOf = null;
  const say = (kind, label = "", description = "") => onAnswer({ kind, label, description });
  const picker = classPicker((...named) => say("class", ...named), loadExamples);
  const [about, body] = [h("div.about"), h("div.body", { tabIndex: -1 })];
  const examples = h("section.examples", { "aria-label": "Examples", hidden: true });
  /** The second key stands in where a class's name starts with the first, as "-1" does. */
  const actions = [
    ["?!", "Unsure", () => say("unsure")],
    ["-/", "Drop", () => say("drop")],
    ["+*", "New class", picker.askForName],
    ["=#", "Examples", toggleExamples],
  ];
  const buttons = h("div.actions", { onmousedown: (event) => event.preventDefault() });
  const element = h(
    "div.desk",
    {},
    h("section.stage", { "aria-label": "Sample" }, about, body),
    h(
      "section.panel",
      { "aria-label": "Answer" },
      h("h2", {}, "Which class is it?"),
      picker.element,
      buttons,
    ),
    examples,
  );
  body.onclick = () => sample.cells || enlarge(sample);

  async function toggleExamples() {
    examples.hidden = !examples.hidden;
    element.classList.toggle("with-examples", !examples.hidden);
    await loadExamples();
    examples.scrollIntoView({ block: "nearest" }); // in a narrow window, they are below the fold
  }

  async function loadExamples() {
    if (examples.hidden) return;
    const names = picker.listed().slice(0, CLASSES_WITH_EXAMPLES);
    const asked = JSON.stringify([sample.row, names]);
    if (asked === examplesOf) return;
    examplesOf = asked;
    let shown;
    try {
      const found = await call("examples", { names, shown_row: sample.row });
      shown = found.map((own, index) => examplesOfClass(names[index], own));
    } catch (error) {
      shown = h("p.muted", {}, error.message);
    }
    if (asked === examplesOf) fill(examples, shown);
  }

  function onKey(event) {
    const isOnControl = event.target.closest("button, a") && ["Enter", " "].includes(event.key);
    if (isOnControl || hasModifier(event)) return;
    if (picker.onKey(event)) return event.preventDefault();
    const scroll = (pages) => () => body.scrollBy(0, 0.8 * pages * body.clientHeight);
    const act =
      {
        " ": () => enlarge(sample),
        Enter: () => sample.given && sample.answer.kind === "none" && say("class", sample.given),
        PageDown: scroll(1),
        PageUp: scroll(-1),
      }[event.key] ?? keyed.get(event.key);
    if (act && !picker.isTyping()) {
      event.preventDefault();
      if (!event.repeat) act();
    } else if (event.key.length === 1) picker.input.focus({ preventScroll: true });
  }

  function show(next) {
    sample = next;
    fill(about, describe(sample));
    fill(body, content(sample, "medium"));
    body.scrollTop = 0;
    picker.show(sample);
    drawActions();
    sampleChanged(body.querySelector("img"));
  }

  function drawActions() {
    const isFree = freeKeys();
    const keys = actions.map(([wanted]) => [...wanted].find((key) => isFree(key)));
    keyed = new Map(actions.map(([, , act], index) => [keys[index], act]));
    fill(
      buttons,
      actions.map(([, label, act], index) => button(label, act, { key: keys[index] })),
      extra,
    );
  }

  /** Not on a touch screen, where it would bring up the keyboard. */
  function focus() {
    if (matchMedia("(pointer: fine)").matches) picker.input.focus({ preventScroll: true });
  }

  return { element, show, onKey, focus, isTyping: picker.isTyping };
}

function describe(sample) {
  const zoom = button("Enlarge", () => enlarge(sample), { key: "Space", style: "quiet" });
  if (sample.blind) {
    const how = store.state.has_labels ? "Its label stays hidden" : "It is drawn by chance";
    const why = `${how}, to keep the estimates fair.`;
    return [h("span.badge.random", {}, "Random"), h("span.muted", {}, why), zoom];
  }
  const { guess } = sample;
  const source = sample.voted ? "The consensus is " : "Given as ";
  return [
    sample.drawn && h("span.badge.chosen", {}, "Chosen"),
    h(
      "span.muted",
      {},
      sample.answer.kind !== "none" && [
        "Your answer: ",
        h("bdi", {}, answerInWords(sample.answer)),
        ". ",
      ],
      sample.said.length > 0 && ["The answers so far: ", answersSoFar(sample), ". "],
      sample.given ? [source, h("bdi", {}, sample.given), ". "] : "It has no label. ",
      guess && ["The model says ", h("bdi", {}, guess.name), `, ${confidence(guess.sure)} sure.`],
    ),
    zoom,
  ];
}

function examplesOfClass(name, samples) {
  const example = (sample) =>
    h(
      "figure",
      {},
      content(sample, "small"),
      sample.answer.kind === "class" && h("figcaption.badge.kept", { title: "Checked" }, "✓"),
    );
  const none = !samples.length && h("p.muted", {}, "No example yet.");
  return h(
    "div.class",
    {},
    h("h3", {}, h("bdi", {}, name)),
    h("div", {}, samples.map(example), none),
  );
}
