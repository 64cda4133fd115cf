// Check: one sample at a time. The next ones are here already, so no answer waits for the server.

import { desk } from "./desk.js";
import { button, catchingUp, fill, h, isUndo, placeholder } from "./dom.js";
import { answerInWords, pictureAddress } from "./sample.js";
import { answer, pendingEdits, store, undo } from "./store.js";

const PRELOADED = 4;

export function checkView() {
  let current = null,
    undone = [],
    preloaded = new Map();
  const back = button("Undo", takeBack, { key: "←" });
  const table = desk(give, back);
  const [place, last] = [h("div.place"), h("p.last")];

  /**
   * The server's queue may not know of the latest answers yet. Each has used up a turn of its kind,
   * even if the queue was renewed without it. Otherwise a random sample would lose its turn.
   */
  function waiting() {
    const pending = new Map(pendingEdits().map((edit) => [edit.row, edit]));
    const isOpen = (sample) => (pending.get(sample.row)?.now.kind ?? "none") === "none";
    const turns = store.state.queue.map((sample) => sample.drawn);
    for (const { was, now } of pending.values()) {
      const turn = turns.indexOf(now.drawn);
      if (was.kind === "none" && turn >= 0) turns.splice(turn, 1);
    }
    const open = { random: [], chosen: [] };
    for (const sample of store.state.queue.filter(isOpen)) open[sample.drawn].push(sample);
    return [...undone, ...turns.flatMap((drawn) => open[drawn].shift() ?? [])];
  }

  function give(said) {
    const sample = current,
      now = { ...said, drawn: sample.drawn };
    undone = undone.filter((other) => other !== sample);
    current = null;
    answer([{ row: sample.row, was: sample.answer, now }], sample);
  }

  function takeBack() {
    const { sample } = store.done.at(-1) ?? {};
    if (sample) [undone, current] = [[sample, ...undone], null];
    undo();
  }

  /** The sample on the screen stays there, however the queue is renewed. */
  function update() {
    const queue = waiting(),
      previous = store.done.at(-1);
    back.disabled = !previous;
    fill(
      last,
      previous ? lastAnswer(previous) : "Press a class's key, or type its name and Enter.",
    );
    if (!current && (current = queue[0])) {
      table.show(current);
      if (!table.element.isConnected) fill(place, table.element);
      table.focus();
    }
    store.tab.shown = [...undone, ...(current ? [current] : [])].map((sample) => sample.row);
    if (!current) fill(place, store.outbox.length ? catchingUp() : allDone(takeBack));
    if (store.state.kind !== "images") return;
    const addresses = queue.slice(0, PRELOADED + 1).map((next) => pictureAddress(next, "medium"));
    preloaded = new Map(addresses.map((src) => [src, preloaded.get(src) ?? h("img", { src })]));
  }

  function onKey(event) {
    const isTyping = current && table.isTyping();
    if (!isTyping && (isUndo(event) || (event.key === "ArrowLeft" && !event.altKey))) {
      event.preventDefault();
      if (!event.repeat) takeBack();
    } else if (current) table.onKey(event);
  }

  return { element: h("div.check", {}, place, last), update, onKey };
}

function lastAnswer({ edits }) {
  const what = edits.length > 1 ? `${edits.length} samples in Browse` : answerInWords(edits[0].now);
  return ["Last answer: ", h("bdi", {}, what)];
}

function allDone(takeBack) {
  return placeholder(
    "Every sample is checked",
    h(
      "p",
      {},
      "There is nothing left to ask. Progress has the command that trains with the answers.",
    ),
    h(
      "div.row",
      {},
      h("a.button.primary", { href: "#progress" }, "See progress"),
      button("Undo", takeBack, { key: "←", disabled: !store.done.length }),
    ),
  );
}
