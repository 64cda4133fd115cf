// Pages of samples with a selection, and what can be done to it. Browse and History are such lists.

import { desk } from "./desk.js";
import { button, counted, dialog, fill, h, hasModifier, isUndo, number } from "./dom.js";
import { catchingUp, placeholder, workInProgress } from "./dom.js";
import { sampleChanged } from "./input.js";
import { classPicker } from "./picker.js";
import { answerBadge, content } from "./sample.js";
import { answer, call, pendingEdits, refresh, store, undo } from "./store.js";

const PAGE = 60;
const NONE = { kind: "none", label: "" },
  DROP = { kind: "drop", label: "" };
const asClass = (label) => label && { kind: "class", label };
const isOpen = (sample) => sample.answer.kind === "none";
/** The model's own guess in a random check would count towards its accuracy. */
const suggestion = (sample) => sample.answer.drawn !== "random" && asClass(sample.guess?.name);
const isCheck = ({ kind, drawn }) => kind !== "none" && drawn !== "accepted";

/**
 * `query()` gives the filters, `caption(sample)` what stands beside a sample, and `empty()` the
 * placeholder for no samples. `onListing` hears of each list or page that is shown.
 */
export function sampleList({ query, caption, empty, onListing, firstPage, isHistory }) {
  let listing = null,
    listedFor = null,
    page = firstPage,
    samples = [],
    inConflict = [],
    requests = 0,
    anchor = null,
    seen = "",
    failure = null;
  const selected = new Map();
  /** Answers by row that the reply to the latest request may not know of. */
  const newerAnswers = new Map();
  const [items, bar] = [h("div.items"), h("div.selection")];
  const [pager, lowerPager] = [h("div.pager"), h("div.pager")];
  const element = h("div.list", {}, pager, items, lowerPager, bar);

  /** A ranked list keeps its order while its filters do, so that no page shifts under a person. */
  async function load(wanted = page) {
    const request = ++requests,
      asked = JSON.stringify(query()),
      isOther = listedFor !== null && asked !== listedFor;
    newerAnswers.clear();
    applyNewerAnswers();
    try {
      let found = listing;
      if (isOther || isHistory || !listing?.is_ranked)
        found = await call("listing", { query: query() });
      if (isHistory && listing && !isOther) found.rows = withLeavers(found.rows, listing.rows);
      const last = found ? Math.max(0, Math.ceil(found.rows.length / PAGE) - 1) : wanted,
        at = isOther ? 0 : Math.min(wanted, last);
      const rows = found?.rows.slice(at * PAGE, (at + 1) * PAGE) ?? [];
      const loaded = await call("samples", { rows });
      const conflicts = found?.groups ? await call("conflicts", { rows }) : [];
      if (request !== requests) return;
      if (isOther) selected.clear();
      if (isOther || at !== page) anchor = null;
      [listing, listedFor, page, samples, inConflict] = [found, asked, at, loaded, conflicts];
      failure = null;
      applyNewerAnswers();
      for (const sample of samples) if (selected.has(sample.row)) selected.set(sample.row, sample);
    } catch (error) {
      if (request !== requests) return;
      failure = error.message;
      if (isOther) [listing, listedFor, page, samples] = [null, asked, 0, []];
      if (isOther) selected.clear();
    }
    onListing(listing);
    draw();
  }

  function applyNewerAnswers() {
    for (const { row, now } of pendingEdits()) newerAnswers.set(row, now);
    for (const sample of samples) sample.answer = newerAnswers.get(sample.row) ?? sample.answer;
  }

  /**
   * Nothing but chance may pick a random row, so a first answer here is a chosen one. Labels that
   * are taken over `unseen` are the source's or the model's opinion, and no checks.
   */
  function give(pairs, unseen = false) {
    const edits = [];
    for (const [sample, said] of pairs.filter(([, said]) => said)) {
      const was = sample.answer;
      if (unseen && (isCheck(was) || sample.said?.length)) continue;
      const drawn = said === NONE ? "" : unseen ? "accepted" : "chosen";
      sample.answer = { ...said, drawn: was.drawn === "random" ? "random" : drawn };
      edits.push({ row: sample.row, was, now: sample.answer });
    }
    selected.clear();
    if (edits.length) answer(edits);
    draw();
  }

  const toSelection = (say, unseen) => () =>
    give(
      [...selected.values()].map((s) => [s, say(s)]),
      unseen && selected.size > 1,
    );
  const actions = {
    k: ["Keep given", toSelection((sample) => asClass(sample.given), true)],
    s: ["Accept suggested", toSelection(suggestion, true)],
    c: ["Set class…", chooseClass],
    "-": ["Drop", toSelection(() => DROP)],
  };

  function chooseClass() {
    const picker = classPicker((label, description) => {
      opened.close();
      sampleChanged();
      toSelection(() => ({ ...asClass(label), description }))();
    });
    picker.show(null);
    const opened = dialog(`Class of ${counted(selected.size, "sample")}`, "narrow", picker.element);
    opened.addEventListener("keydown", (event) => picker.onKey(event) && event.preventDefault());
    picker.input.focus();
  }

  async function open(sample) {
    const [whole] = await call("samples", { rows: [sample.row], whole: true }).catch(() => [
      sample,
    ]);
    if (!element.isConnected || document.querySelector("dialog[open]")) return;
    const say = (said) => (opened.close(), sampleChanged(), give([[sample, said]]));
    const remove = button("Remove answer", () => say(NONE), { key: "Del" });
    remove.disabled = sample.answer.kind === "none";
    const table = desk(say, remove);
    table.show({ ...whole, answer: sample.answer });
    const opened = dialog(`Sample ${whole.id ?? ""}`, "wide", table.element);
    opened.addEventListener("keydown", (event) =>
      event.key === "Delete" && !table.isTyping() ? remove.click() : table.onKey(event),
    );
    table.focus();
  }

  /** In Browse, a sample that has an answer is selected only by itself. */
  const goesWithOthers = (sample) => isHistory || isOpen(sample);

  function select(index, isRange) {
    const isOn = !selected.has(samples[index].row),
      from = isRange ? (anchor ?? index) : index;
    for (const sample of samples.slice(Math.min(from, index), Math.max(from, index) + 1)) {
      const fits = sample === samples[index] || goesWithOthers(sample);
      if (!isOn) selected.delete(sample.row);
      else if (fits) selected.set(sample.row, sample);
    }
    anchor = index;
    drawSelection();
  }

  function selectPage() {
    for (const sample of samples.filter(goesWithOthers)) selected.set(sample.row, sample);
    drawSelection();
  }

  function selectNone() {
    selected.clear();
    drawSelection();
  }

  function turn(by) {
    if (!listing || page + by < 0 || (page + by) * PAGE >= listing.rows.length) return;
    load(page + by).then(() => scrollTo(0, 0));
  }

  const cards = () => [...items.querySelectorAll(".card")];

  function card(sample, index) {
    const onclick = (event) => (event.stopPropagation(), select(index, event.shiftKey));
    return h(
      `article.card${sample.answer.kind === "drop" ? ".dropped" : ""}`,
      { tabIndex: index ? -1 : 0, "data-row": sample.row, onclick: () => open(sample) },
      h("input", { type: "checkbox", "aria-label": "Select", tabIndex: -1, onclick }),
      content(sample, "small"),
      h("div.caption", {}, caption(sample), answerBadge(sample)),
    );
  }

  /** Copies that a person checked stay too. */
  async function keepOnly(kept, rows) {
    const here = new Map(samples.map((sample) => [sample.row, sample]));
    const elsewhere = rows.filter((row) => !here.has(row));
    try {
      const found = elsewhere.length ? await call("samples", { rows: elsewhere }) : [];
      for (const sample of found) here.set(sample.row, sample);
    } catch {
      return refresh();
    }
    const others = rows.filter((row) => row !== kept.row).map((row) => here.get(row));
    give([
      [kept, kept.answer.kind === "drop" && NONE],
      ...others.map((sample) => [sample, !isCheck(sample.answer) && DROP]),
    ]);
  }

  function groups(every) {
    let start = -page * PAGE;
    return listing.groups.map((size) => {
      const [from, to] = [Math.max(0, start), (start += size)];
      if (to <= 0 || from >= every.length) return null;
      const rows = listing.rows.slice(page * PAGE + to - size, page * PAGE + to);
      samples.slice(from, to).forEach((sample, index) => {
        const keep = (event) => (event.stopPropagation(), keepOnly(sample, rows));
        every[from + index].append(button("Keep only this", keep, { style: "keep" }));
      });
      return h(
        "section.group",
        {},
        h(
          "div.row",
          {},
          h("h3", {}, `${number(size)} copies`),
          inConflict.includes(samples[from].row) && h("span.badge.changed", {}, "labels conflict"),
        ),
        h("div.cards", {}, every.slice(from, to)),
      );
    });
  }

  function draw() {
    const focused = items.querySelector(".card:focus-within")?.dataset.row,
      every = samples.map(card);
    if (!listing) fill(items, notYet(failure));
    else if (!samples.length) fill(items, empty());
    else fill(items, listing.groups ? groups(every) : h("div.cards", {}, every));
    every.find((own) => own.dataset.row === focused)?.focus({ preventScroll: true });
    const [first, total] = [page * PAGE, listing?.rows.length];
    const isLast = first + PAGE >= total,
      style = "quiet";
    const range = () =>
      h("span", {}, `${number(first + 1)}–${number(first + samples.length)} of ${number(total)}`);
    const turning = () => [
      button("Previous", () => turn(-1), { key: "p", style, disabled: !page }),
      button("Next", () => turn(1), { key: "n", style, disabled: isLast }),
    ];
    fill(
      pager,
      total > 0 && [
        range(),
        button("Select page", selectPage, { key: "a", style }),
        button("Undo", undo, { key: "z", style, disabled: !store.done.length }),
        total > PAGE && turning(),
      ],
    );
    fill(lowerPager, total > PAGE && [range(), turning()]);
    drawSelection();
  }

  function drawSelection() {
    cards().forEach((own, index) => (own.firstChild.checked = selected.has(samples[index].row)));
    bar.hidden = !selected.size;
    fill(
      bar,
      h("b", {}, `${number(selected.size)} selected`),
      Object.entries(actions).map(([key, [label, act]]) => button(label, act, { key })),
      button("Clear", selectNone, { key: "Esc", style: "quiet" }),
    );
  }

  /** Up and down go to the nearest card in the next line, however the cards are laid out. */
  function move(index, key) {
    const every = cards(),
      here = every[index]?.getBoundingClientRect();
    if (!here) return every[0]?.focus();
    const step = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1;
    if (key === "ArrowLeft" || key === "ArrowRight") return every[index + step]?.focus();
    const distance = (other) => {
      const { top, left } = other.getBoundingClientRect();
      return (top - here.top) * step > 1
        ? 1e4 * Math.abs(top - here.top) + Math.abs(left - here.left)
        : Infinity;
    };
    const [nearest] = every
      .filter((o) => distance(o) < Infinity)
      .sort((a, b) => distance(a) - distance(b));
    nearest?.focus();
  }

  function onKey(event) {
    if (event.target.matches("select, input:not([type=checkbox])")) return;
    if (hasModifier(event) && !isUndo(event)) return;
    const index = cards().indexOf(event.target.closest(".card")),
      key = event.key;
    const act =
      (key.startsWith("Arrow") && (() => move(index, key))) ||
      (index >= 0 &&
        !event.target.matches("button") &&
        { " ": () => select(index, event.shiftKey), Enter: () => open(samples[index]) }[key]) ||
      (selected.size && actions[key]?.[1]) ||
      { a: selectPage, z: undo, p: () => turn(-1), n: () => turn(1), Escape: selectNone }[key];
    if (!act) return;
    event.preventDefault();
    if (!event.repeat || key.startsWith("Arrow")) act();
  }

  /** Once all is saved, the samples are read again. */
  function update() {
    const { changes, work, error } = store.state;
    if (store.outbox.length) {
      // After an undo, the next key must not find the old answers here.
      applyNewerAnswers();
      if (!listing) fill(items, catchingUp());
      seen = "";
      return;
    }
    const now = `${changes} ${work?.title} ${error} ${store.failure}`;
    if (now !== seen || failure) load();
    else if (!listing) fill(items, notYet());
    seen = now;
  }

  return { element, load: () => load(), page: () => page, onKey, update };
}

/** A card whose answer was removed stays where it was, so that it can get another. */
function withLeavers(rows, before) {
  const [all, stayers] = [[...rows], new Set(rows)];
  before.forEach((row, index) => stayers.has(row) || all.splice(index, 0, row));
  return all;
}

function notYet(failure) {
  if (failure) return placeholder("The list cannot be loaded", failure);
  if (store.state.error) return placeholder("The model could not be prepared", store.state.error);
  return placeholder(
    "The model is getting ready",
    workInProgress(store.state.work),
    h(
      "p",
      {},
      "The first time, this can take minutes. Meanwhile you can ",
      h("a", { href: "#check" }, "check random samples"),
      ".",
    ),
  );
}
