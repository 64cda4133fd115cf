// Input that began before a sample appeared is not for that sample.
//
// A double click is one gesture. So are a held key, a key that bounces, and a word that is typed in
// one go. Once a gesture has brought up a sample or put one away, the rest of it is dropped.

import { h, hasModifier } from "./dom.js";

/** In milliseconds. Nobody takes in a sample and answers it sooner. */
const PAUSE = 250;
let began = 0,
  latest = -Infinity,
  changed = 0,
  picture = null;

/** A sample with an `image` has appeared only once that has loaded. */
export function sampleChanged(image = null) {
  [changed, picture] = [performance.now(), image];
  image?.addEventListener("load", () => image === picture && sampleChanged());
}

function follow(event) {
  if (!event.repeat && event.timeStamp - latest >= PAUSE) began = event.timeStamp;
  latest = event.timeStamp;
}

const isStale = () => began < changed || (picture?.isConnected && !picture.complete);

function drop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

function dropIfStale(event) {
  if (!isStale()) return;
  drop(event);
  document.querySelector(".toast")?.remove();
  const toast = h("p.toast", { role: "status" }, "Ignored: that came too soon to be meant.");
  (document.querySelector("dialog[open]") ?? document.body).append(toast);
  setTimeout(() => toast.remove(), 2000);
}

function onKey(event) {
  const mayAnswer = /^([^[\]]|Enter|Delete)$/u.test(event.key) && !hasModifier(event);
  if (!mayAnswer) return;
  follow(event);
  dropIfStale(event);
}

/** A first click may also open or close a dialog, and the second then hits something else. */
function onClick(event) {
  if (!event.target.closest("main, dialog, #alerts") || event.target.closest(".pager, input"))
    return;
  if (event.detail > 1) drop(event);
  else if (event.detail) dropIfStale(event);
}

addEventListener("keydown", onKey, true);
addEventListener("mousedown", follow, true);
addEventListener("click", onClick, true);
