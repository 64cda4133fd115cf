// How a sample and its answer look.

import { counted, dialog, h } from "./dom.js";
import { store } from "./store.js";

const LARGEST_ICON = 64,
  LONG_TEXT = 280;

export const pictureAddress = (sample, size) =>
  `picture/${sample.row}/${size}?data=${store.state.identity}`;

function picture(sample, size) {
  const image = h("img", { src: pictureAddress(sample, size), alt: sample.id ?? "The sample" });
  const sharpen = () =>
    image.classList.toggle("pixels", image.complete && image.naturalWidth <= LARGEST_ICON);
  sharpen();
  image.onload = sharpen;
  image.onerror = () => image.replaceWith(h("p.muted", {}, "The picture cannot be loaded."));
  return image;
}

/** `size` is "small", "medium" or "large". */
export function content(sample, size) {
  if (!sample.cells) return h(`div.content.picture.${size}`, {}, picture(sample, size));
  const texts = sample.cells.filter((cell) => cell.is_text);
  const others = sample.cells.filter((cell) => !cell.is_text);
  const isLong = texts.reduce((sum, cell) => sum + cell.value.length, 0) > LONG_TEXT;
  const value = (cell) => cell.value || h("span.muted", {}, "empty");
  return h(
    `div.content.cells.${size}${isLong ? ".long" : ""}`,
    {},
    texts.map((cell) => [
      sample.cells.length > 1 && h("div.column", {}, cell.name),
      h("p.text", { dir: "auto" }, value(cell)),
    ]),
    others.length > 0 &&
      h(
        "dl",
        {},
        others.map((cell) => h("div", {}, h("dt", {}, cell.name), h("dd", {}, value(cell)))),
      ),
    sample.more > 0 && h("p.muted", {}, `and ${counted(sample.more, "more column")}`),
  );
}

/** A picture fills the window, and a click shows its every pixel. */
export function enlarge(sample) {
  const shown = h("div.enlarged", { tabIndex: 0, autofocus: true }, content(sample, "large"));
  const opened = dialog(`Sample ${sample.id ?? ""}`, "full", shown);
  shown.onclick = () => shown.classList.toggle("actual");
  shown.onkeydown = (event) => {
    if (event.key === "Enter") shown.click();
    if (event.key !== " ") return;
    event.preventDefault();
    if (!event.repeat) opened.close();
  };
}

export function answerInWords({ kind, label }) {
  return { class: label, drop: "dropped", unsure: "unsure", none: "no answer" }[kind];
}

export function answerBadge(sample) {
  const { kind, label } = sample.answer;
  if (kind === "none") return null;
  const style = kind !== "class" ? kind : label === sample.given ? "kept" : "changed";
  return h(`span.badge.${style}`, {}, h("bdi", {}, answerInWords(sample.answer)));
}

/** Of a sample that was checked more than once. */
export const answersSoFar = ({ said }) =>
  said.map(([who, label], index) => [index > 0 && ", ", h("bdi", {}, label), who && ` (${who})`]);
