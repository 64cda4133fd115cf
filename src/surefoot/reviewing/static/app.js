// The frame around the views: which one is shown, whether all is saved, and what went wrong.

import { browseView, historyView } from "./browse.js";
import { checkView } from "./check.js";
import {
  button,
  counted,
  dialog,
  fill,
  h,
  hasModifier,
  number,
  placeholder,
  workInProgress,
} from "./dom.js";
import { freeKeys } from "./keys.js";
import { progressView } from "./progress.js";
import { answerInWords, content } from "./sample.js";
import { answer, changed, leave, pendingEdits, refresh, run, store, subscribe } from "./store.js";

const MOST_CONFLICTS = 3;
const VIEWS = {
  check: checkView,
  progress: progressView,
  browse: browseView,
  history: historyView,
};
const KEYS = {
  Check: [
    ["1 … 0", "Answer with that class"],
    ["a … z", "Find a class; ↑ ↓ and Enter pick it"],
    ["Enter", "Keep the given label, if it is shown and has no answer"],
    ["?", "Unsure"],
    ["-", "Drop the sample from training"],
    ["+", "Name a new class"],
    ["=", "Examples of the listed classes"],
    ["Space", "Enlarge"],
    ["←", "Undo"],
  ],
  "Browse and History": [
    ["← ↑ ↓ →", "Move"],
    ["Space", "Select; with Shift, a range"],
    ["a", "Select the page; in Browse, its unanswered samples"],
    ["k s", "Keep the selection's given labels, or accept the suggested"],
    ["c -", "Set its class, or drop it"],
    ["Enter", "Open"],
    ["/", "Search"],
    ["n p", "Next and previous page"],
    ["z", "Undo"],
  ],
  Everywhere: [["[ ]", "Previous and next view"]],
};
const [main, saving, working, alerts] = ["main", "#saving", "#working", "#alerts"].map((selector) =>
  document.querySelector(selector),
);
let view = null,
  shownAlerts = "",
  dismissedNotice = "";

const named = (hash) => hash.slice(1).split("?")[0];
const viewName = () => Object.keys(VIEWS).find((name) => name === named(location.hash)) ?? "check";
/** A link leads back to the filters that its view last had. */
const linkTo = (name) =>
  [...document.querySelectorAll("nav a")].find((a) => named(a.hash) === name);

function showView() {
  if (!store.state) return;
  view?.close?.();
  for (const open of document.querySelectorAll("dialog")) open.close();
  const shown = viewName(),
    settings = new URLSearchParams(location.hash.split("?")[1]);
  view = VIEWS[shown](Object.fromEntries(settings), (now) => {
    if (shown !== viewName()) return;
    linkTo(shown).hash = `${shown}?${new URLSearchParams(now)}`;
    history.replaceState(null, "", linkTo(shown).hash);
  });
  for (const name of Object.keys(VIEWS)) linkTo(name).ariaCurrent = name === shown ? "page" : null;
  document.activeElement.blur();
  fill(main, view.element);
  view.update();
}

function update() {
  const { state, failure } = store,
    unsaved = pendingEdits().length;
  drawAlerts();
  if (!state)
    return fill(
      main,
      failure ? placeholder("No connection", failure) : placeholder("Opening", workInProgress()),
    );
  document.title = `${state.name} · Surefoot review`;
  fill(document.querySelector("#name"), state.name);
  saving.className = !unsaved ? "saved" : failure ? "failed" : "busy";
  saving.title = state.file;
  fill(
    saving,
    unsaved && failure ? `${number(unsaved)} not saved` : `${number(state.answered)} saved`,
  );
  working.hidden = !state.work;
  fill(working, state.work && workInProgress(state.work));
  if (view) view.update();
  else showView();
}

function drawAlerts() {
  const { state, failure, rejected } = store,
    unsaved = pendingEdits().length;
  const notice = state?.notice !== dismissedNotice && state?.notice;
  const now = JSON.stringify([
    failure,
    failure && unsaved,
    state?.trouble,
    state?.error,
    notice,
    rejected,
  ]);
  if (!state || now === shownAlerts) return;
  shownAlerts = now;
  const alert = (style, title, text, ...actions) =>
    h(`div.alert.${style}`, {}, h("p", {}, h("b", {}, title), " ", text), actions);
  const dismiss = (forget) => button("Dismiss", () => (forget(), changed()));
  const without = (some) => () =>
    (store.rejected = store.rejected.filter((r) => !some.includes(r)));
  const conflicts = rejected.filter((each) => each.edit);
  const useMine = () => {
    without(conflicts)();
    answer(conflicts.map(({ edit, sample }) => ({ ...edit, was: sample.answer })));
  };
  fill(
    alerts,
    failure &&
      unsaved > 0 &&
      alert(
        "bad",
        `${counted(unsaved, "answer")} not saved yet.`,
        `${failure} This tab keeps trying, so leave it open.`,
      ),
    failure && !unsaved && alert("warn", "No connection.", failure),
    !failure && state.trouble && alert("bad", "The checks file cannot be read.", state.trouble),
    state.error &&
      alert(
        "warn",
        "The model could not be prepared.",
        `${state.error} Random samples can still be checked.`,
      ),
    notice &&
      alert(
        "warn",
        "Answers were overwritten.",
        notice,
        dismiss(() => (dismissedNotice = notice)),
      ),
    conflicts.length > 0 &&
      alert(
        "warn",
        "Not saved.",
        `${counted(conflicts.length, "sample")} got another answer first, in another tab or in the file.`,
        button("Use mine", useMine),
        dismiss(without(conflicts)),
        h("ul.conflicts", {}, conflicts.slice(0, MOST_CONFLICTS).map(conflict)),
      ),
    rejected.map(
      (each) => each.message && alert("bad", "Not saved.", each.message, dismiss(without([each]))),
    ),
  );
}

function conflict({ edit, sample }) {
  const [theirs, mine] = [sample.answer, edit.now].map(answerInWords);
  const said = h("span", {}, `It now has “${theirs}”. You answered “${mine}”.`);
  return h("li", {}, content(sample, "small"), said);
}

function showKeys() {
  const line = ([key, what]) => h("div", {}, h("dt", {}, h("kbd", {}, key)), h("dd", {}, what));
  dialog(
    "Keys",
    "narrow",
    h(
      "div.keys",
      {},
      Object.entries(KEYS).map(([title, keys]) => [
        h("h3", {}, title),
        h("dl", {}, keys.map(line)),
      ]),
    ),
  );
}

addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]")) return;
  const names = Object.keys(VIEWS),
    step = { "[": names.length - 1, "]": 1 }[event.key];
  const isTyping = event.target.matches("input:not([type=checkbox])") && event.target.value;
  if (event.key === "F1") showKeys();
  else if (step && !isTyping && !hasModifier(event) && store.state && freeKeys()(event.key)) {
    linkTo(names[(names.indexOf(viewName()) + step) % names.length]).click();
  } else return view?.onKey?.(event);
  event.preventDefault();
});
addEventListener("hashchange", showView);
addEventListener("focus", refresh);
addEventListener("pagehide", leave);
addEventListener("beforeunload", (event) => store.outbox.length && event.preventDefault());
document.querySelector("#help").onclick = showKeys;
subscribe(update);
update();
run();
