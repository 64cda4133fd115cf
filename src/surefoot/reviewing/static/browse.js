// Browse and History: the filters above a list.

import { button, confidence, fill, h, hasModifier, number, placeholder } from "./dom.js";
import { sampleList } from "./list.js";
import { store } from "./store.js";

const SEARCH_DELAY = 150,
  NO_LABEL = -1;
const VIEWS = {
  suspects: [
    "Suspects",
    "The model doubts these labels, the worst first. A doubt is no proof.",
    "No label is suspect",
  ],
  copies: [
    "Copies",
    "Groups of copies and near copies. Those whose labels conflict come first.",
    "No sample has a copy",
  ],
  unusual: [
    "Unusual",
    "The samples least like any other. Look for what does not belong in the data.",
    "No sample stands out",
  ],
  all: ["All", "Every sample, the most doubtful label first.", "There are no samples"],
  history: ["History", "Every answer, the latest first. Open one to change it.", "No answers yet"],
};

export const browseView = () => filteredList(["suspects", "copies", "unusual", "all"]);
export const historyView = () => filteredList(["history"]);

function filteredList(views) {
  let [view] = views,
    timer;
  let asGrid = view !== "history" && store.state.kind === "images";
  const names = store.state.classes;
  const option = (value, text) => h("option", { value }, text);
  const search = h("input", { type: "search", placeholder: "Search  /", "aria-label": "Search" });
  const label = h(
    "select",
    { "aria-label": "Class" },
    option("", "All classes"),
    names.map((name, code) => option(code, name)),
    store.state.has_unlabelled && option(NO_LABEL, "Without a label"),
  );
  const pair = h("select", { "aria-label": "Given and suggested" });
  const unanswered = h("input", { type: "checkbox" });
  const [tabs, about, layout] = [h("div.segments"), h("p.muted"), h("div.segments")];
  const list = sampleList({ query, caption, empty, onListing, sparesAnswers: view !== "history" });

  function query() {
    const [given, suggested] = pair.value ? pair.value.split(",") : [label.value || null, null];
    return { view, search: search.value, label: given, suggested, unanswered: unanswered.checked };
  }

  function caption(sample) {
    if (sample.blind) return h("span.labels.muted", {}, "Random, so its label stays hidden");
    const [guess, probability] = sample.guesses?.[0] ?? [];
    const isDoubted = view !== "history" && guess && guess !== sample.given;
    const source = sample.voted ? "consensus " : "given ";
    const note =
      {
        history: `${sample.answer.drawn} · `,
        unusual: `${sample.unfamiliarity?.toFixed(1)}× the usual distance · `,
      }[view] ??
      (isDoubted && `${confidence(probability)} sure · `);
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
    const isFiltered = search.value || label.value || pair.value || unanswered.checked;
    if (isFiltered)
      return placeholder("Nothing fits these filters", button("Clear the filters", clear));
    const hint = {
      history: h("a.button.primary", { href: "#check" }, "Start checking"),
      suspects: h("p", {}, "Under All, the most doubtful ones still come first."),
    }[view];
    return placeholder(VIEWS[view][2], hint);
  }

  function clear() {
    [search.value, label.value, pair.value, unanswered.checked] = ["", "", "", false];
    list.load();
  }

  function onListing(listing) {
    const chosen = pair.value,
      known = store.state.classes;
    const pairs = (listing?.pairs ?? []).filter(
      ([given]) => !label.value || given === +label.value,
    );
    fill(
      pair,
      option("", "Any given → suggested"),
      pairs.map(([given, guess, count]) =>
        option(`${given},${guess}`, `${known[given]} → ${known[guess]} (${number(count)})`),
      ),
    );
    pair.value = chosen;
    if (pair.selectedIndex < 0) pair.value = "";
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
    const show = (name) => () => (([view, pair.value] = [name, ""]), list.load());
    fill(
      tabs,
      views.map((name) => segment(VIEWS[name][0], name === view, show(name))),
    );
    fill(
      layout,
      segment("Grid", asGrid, () => (asGrid = true)),
      segment("List", !asGrid, () => (asGrid = false)),
    );
    fill(about, VIEWS[view][1]);
    list.element.classList.toggle("grid", asGrid);
    pair.hidden = view !== "suspects";
  }

  search.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(list.load, SEARCH_DELAY);
  };
  label.onchange = () => ((pair.value = ""), list.load());
  pair.onchange = unanswered.onchange = () => list.load();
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
      label,
      pair,
      h("label", {}, unanswered, view === "history" ? "Unsure only" : "Unanswered only"),
      layout,
    ),
    list.element,
  );
  return { element, update: list.update, onKey };
}
