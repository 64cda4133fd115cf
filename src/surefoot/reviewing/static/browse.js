// Browse and History: the filters above a list.

import { button, confidence, counted, fill, h, hasModifier, number, placeholder } from "./dom.js";
import { sampleList } from "./list.js";
import { answersSoFar } from "./sample.js";
import { store } from "./store.js";

const SEARCH_DELAY = 150;
const VIEWS = {
  suspects: [
    "Suspects",
    "The model doubts these labels, the worst first. A doubt is no proof.",
    "No label is suspect",
  ],
  copies: [
    "Copies",
    "Copies and near copies, conflicting labels first. Keeping one drops the unchecked others.",
    "No sample has a copy",
  ],
  unusual: [
    "Unusual",
    "The samples least like any other. Look for what does not belong in the data.",
    "No sample stands out",
  ],
  disputed: [
    "Disagreements",
    "Answers that differ. Open one and answer it once more, which settles it.",
    "No answers disagree",
  ],
  all: ["All", "Every sample, the most doubtful label first.", "There are no samples"],
  history: ["History", "Every answer, the latest first. Open one to change it.", "No answers yet"],
};

/** `settings` are those of the address, and `remember` puts new ones there. */
export function browseView(...given) {
  const disputed = store.state.has_repeats ? ["disputed"] : [];
  return filteredList(["suspects", "copies", "unusual", ...disputed, "all"], ...given);
}
export const historyView = (...given) => filteredList(["history"], ...given);

function filteredList(views, settings, remember) {
  let view = views.includes(settings.view) ? settings.view : views[0],
    listing = null,
    timer;
  let { label, suggested } = settings;
  let asGrid = settings.grid
    ? settings.grid === "true"
    : view !== "history" && store.state.kind === "images";
  const search = h("input", { type: "search", placeholder: "Search  /", "aria-label": "Search" });
  search.value = settings.search ?? "";
  const byClass = h("select", { "aria-label": "Class" });
  const byPair = h("select", { "aria-label": "Given and suggested" });
  const unanswered = h("input", { type: "checkbox", checked: settings.unanswered === "true" });
  const [tabs, about, layout] = [h("div.segments"), h("p.muted"), h("div.segments")];
  const list = sampleList({
    query,
    caption,
    empty,
    onListing,
    firstPage: Math.max(0, parseInt(settings.page) - 1) || 0,
    isHistory: view === "history",
  });

  function query() {
    return { view, search: search.value, label, suggested, unanswered: unanswered.checked };
  }

  function caption(sample) {
    if (sample.blind) return h("span.labels.muted", {}, "Random, so it stays blind");
    if (sample.said.length)
      return [h("span.labels", {}, answersSoFar(sample)), h("span.id", {}, `id ${sample.id}`)];
    const { name: guess, sure } = sample.guess ?? {};
    const isDoubted = view !== "history" && guess && guess !== sample.given;
    const source = sample.voted ? "consensus " : "given ";
    const note =
      {
        history: `${sample.answer.drawn} · `,
        unusual: `${sample.unfamiliarity?.toFixed(1)}× the usual distance · `,
      }[view] ??
      (isDoubted && `${confidence(sure)} sure · `);
    return [
      h(
        "span.labels",
        {},
        view === "history" && sample.given && h("span.muted", {}, source),
        h("bdi", {}, sample.given ?? "no label"),
        isDoubted && h("span.guess", {}, " → ", h("bdi", {}, guess)),
      ),
      h("span.id", { title: sample.id }, note, `id ${sample.id}`),
    ];
  }

  function empty() {
    const isFiltered = search.value || label !== undefined || unanswered.checked;
    if (isFiltered)
      return placeholder("Nothing fits these filters", button("Clear the filters", clear));
    const hint = {
      history: h("a.button.primary", { href: "#check" }, "Start checking"),
      suspects: h("p", {}, "Under All, the most doubtful ones still come first."),
    }[view];
    return placeholder(VIEWS[view][2], hint);
  }

  function clear() {
    [search.value, unanswered.checked] = ["", false];
    filter();
  }

  function filter(...names) {
    [label, suggested] = names;
    drawFilters();
    list.load();
  }

  function onListing(found) {
    listing = found;
    drawFilters();
  }

  /** A filter stays on offer for as long as it is set, even if nothing fits it any more. */
  function drawFilters() {
    const names = [...store.state.classes, store.state.has_unlabelled ? "" : undefined, label];
    const labels = [...new Set(names)].filter((name) => name !== undefined);
    offer(byClass, label === undefined ? [] : [label], [
      [[], "All classes"],
      ...labels.map((name) => [[name], name || "Without a label"]),
    ]);
    const pairs = (listing?.pairs ?? []).filter(([[given]]) => given === (label ?? given));
    if (suggested && !pairs.some(([[, guess]]) => guess === suggested)) {
      pairs.push([[label, suggested], 0]);
    }
    offer(byPair, suggested ? [label, suggested] : [label], [
      [[label], "Any given → suggested"],
      ...pairs.map(([pair, count]) => [pair, `${pair.join(" → ")} (${number(count)})`]),
    ]);
    const { less_sure: lessSure, waiting, is_ranked: isRanked = true } = listing ?? {};
    fill(
      about,
      view === "all" && !isRanked ? "In file order, until the model is ready." : VIEWS[view][1],
      lessSure > 0 && ` Its doubt about the last ${number(lessSure)} is slight.`,
      waiting > 0 &&
        view !== "history" &&
        ` Not listed: ${counted(waiting, "sample")} that Check has drawn.`,
    );
    const all = { ...query(), grid: asGrid, page: list.page() + 1 };
    remember(Object.entries(all).filter(([, value]) => value !== undefined));
  }

  function offer(select, chosen, choices) {
    const now = JSON.stringify([chosen, choices]);
    if (now === select.dataset.offered) return; // a list that is open would close
    select.dataset.offered = now;
    const options = choices.map(([names, text]) =>
      h("option", { selected: JSON.stringify(names) === JSON.stringify(chosen) }, text),
    );
    fill(select, options);
    select.onchange = () => filter(...choices[select.selectedIndex][0]);
  }

  function segment(text, isOn, act) {
    const element = button(text, () => {
      const [parent, place] = [
        element.parentNode,
        [...element.parentNode.children].indexOf(element),
      ];
      act();
      draw();
      parent.children[place].focus();
    });
    element.ariaPressed = isOn;
    return element;
  }

  function draw() {
    const show = (name) => () => (([view, listing] = [name, null]), filter(label));
    fill(
      tabs,
      views.map((name) => segment(VIEWS[name][0], name === view, show(name))),
    );
    fill(
      layout,
      segment("Grid", asGrid, () => (asGrid = true)),
      segment("List", !asGrid, () => (asGrid = false)),
    );
    drawFilters();
    list.element.classList.toggle("grid", asGrid);
    byPair.hidden = view !== "suspects";
  }

  search.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(list.load, SEARCH_DELAY);
  };
  unanswered.onchange = () => list.load();
  draw();

  function onKey(event) {
    if (event.target === search) {
      if (event.key === "Enter" || event.key === "ArrowDown")
        list.element.querySelector(".card")?.focus();
    } else if (event.key === "/" && !hasModifier(event)) {
      event.preventDefault();
      search.select();
    } else list.onKey(event);
  }

  const element = h(
    "div.browse",
    {},
    h("div.row.heading", {}, views.length > 1 ? tabs : h("h1", {}, "History"), about),
    h(
      "div.row.filters",
      {},
      search,
      byClass,
      byPair,
      h("label", {}, unanswered, view === "history" ? "Unsure only" : "Unanswered only"),
      layout,
    ),
    list.element,
  );
  return { element, update: list.update, onKey };
}
