// Progress: what the checks show so far, and how to train with them.

import {
  button,
  counted,
  fill,
  h,
  number,
  percent,
  placeholder,
  svg,
  workInProgress,
} from "./dom.js";
import { call, store } from "./store.js";

const POLL = 1500,
  MOST_LISTED = 8;

export function progressView() {
  const element = h("div.progress", {}, placeholder("Progress", workInProgress()));
  let drawn,
    isLoading = false;

  async function load(measure = false) {
    if (isLoading && !measure) return;
    isLoading = true;
    try {
      const figures = await call("progress", { measure });
      const now = JSON.stringify([figures, store.state.work?.title]);
      if (now !== drawn)
        fill(
          element,
          page(figures, () => load(true)),
        );
      drawn = now;
    } catch (error) {
      if (!drawn) fill(element, placeholder("The figures cannot be loaded", error.message));
    }
    isLoading = false;
  }

  const timer = setInterval(load, POLL);
  return { element, update: () => load(), close: () => clearInterval(timer) };
}

function page(figures, measure) {
  const { advice, checks, random, changed, dropped, unsure, accepted, repeats } = figures;
  const counts = [
    `${number(random)} random, ${number(checks - random)} chosen.`,
    `${number(changed)} changed a label.`,
    dropped && `${number(dropped)} more dropped.`,
    accepted && `${number(accepted)} more accepted in bulk, which are no checks.`,
    unsure && `${number(unsure)} more unsure.`,
    repeats && `Of ${counted(repeats.answers, "further answer")}, ${number(repeats.agreed)} agreed.`,
  ];
  return [
    h(
      `section.verdict.${advice.verdict}`,
      {},
      h("div", {}, h("h1", {}, advice.title), h("p", {}, advice.reason)),
      advice.verdict !== "stop" && h("a.button.primary", { href: "#check" }, "Check more"),
    ),
    h(
      "div.figures",
      {},
      store.state.has_labels && box("Wrong labels", wrongShare(figures)),
      box("Accuracy on true classes", accuracy(figures, measure)),
      box(
        "Checks",
        h("b.figure", {}, number(checks)),
        h("p", {}, `of ${counted(store.state.samples, "sample")}`),
        h("p.muted", {}, counts.filter(Boolean).join(" ")),
      ),
    ),
    figures.class_shares && box("The classes' true shares", classShares(figures)),
    h(
      "div.details",
      {},
      box("Right labels, as checks are added", curve(figures)),
      box("Commonest confusions", confusions(figures)),
    ),
    checks + dropped + accepted > 0 && box("Train with these answers", command(figures)),
  ];
}

const box = (title, ...content) =>
  h("section.box", { "aria-label": title }, h("h2", {}, title), content);
const unknown = (...why) => [h("b.figure.muted", {}, "–"), why];

function estimate({ value, interval: [low, high] }) {
  const at = (share) => `${100 * share}%`;
  return [
    h("b.figure", {}, percent(value)),
    h("p", {}, `95% interval ${percent(low)} to ${percent(high)}`),
    svg(
      "svg",
      { class: "interval", "aria-hidden": true },
      svg("line", { class: "track", x1: 0, x2: "100%", y1: 8, y2: 8 }),
      svg("line", { class: "range", x1: at(low), x2: at(high), y1: 8, y2: 8 }),
      svg("circle", { cx: at(value), cy: 8, r: 5 }),
    ),
  ];
}

function wrongShare({
  wrong,
  random_labelled: random,
  fewest_random: fewest,
  unanswered,
  unreached,
}) {
  if (!wrong) {
    return unknown(
      h("p", {}, `It needs ${fewest} random checks of labelled samples.`),
      h("progress", { max: fewest, value: random }),
    );
  }
  return [
    estimate(wrong),
    store.state.has_votes && h("p.muted", {}, "Of the votes' consensus, where there is one."),
    unanswered > 0 &&
      h(
        "p.caution",
        {},
        `The interval is wider for ${counted(unanswered, "random sample")} that you dropped or `,
        "left unsure. ",
        h("a", { href: "#history" }, "Settle them"),
      ),
    unreached > 0 &&
      h(
        "p.caution",
        {},
        `The checks were not drawn from ${counted(unreached, "sample")}, so the interval allows `,
        "for anything there. More random checks narrow it.",
      ),
  ];
}

function accuracy({ accuracy, trial, random, fewest_random: fewest }, measure) {
  const status = trial.running
    ? h("p.row.muted", {}, workInProgress({ title: "Training on your answers" }))
    : trial.error
      ? [h("p.caution", {}, `Training failed. ${trial.error}`), button("Try again", measure)]
      : trial.ready && !trial.current && button("Train to measure it", measure);
  if (accuracy) {
    const basis = `Of the model that the command below trains, with ${counted(trial.checks, "check")}.`;
    return [estimate(accuracy), h("p.muted", {}, basis), status];
  }
  const waits = random < fewest ? `It needs ${fewest} random checks.` : "It waits for the model.";
  return unknown(status || h("p", {}, waits));
}

function curve({ curve: points }) {
  if (!points)
    return h("p.muted", {}, "The curve comes with the first estimate, once the model is ready.");
  const [width, height, left, right, top, bottom] = [520, 230, 48, 16, 10, 42];
  const ends = points.flatMap((point) => point.interval),
    most = points.at(-1).checks;
  const [low, high] = [Math.floor(10 * Math.min(...ends)), Math.ceil(10 * Math.max(...ends))];
  const x = (checks) => left + ((width - left - right) * checks) / most;
  const y = (share) => top + ((height - top - bottom) * (high - 10 * share)) / (high - low);
  const line = (some, share) =>
    some.map((point) => `${x(point.checks)},${y(share(point))}`).join(" ");
  const levels = Array.from({ length: high - low + 1 }, (_, index) => (low + index) / 10);
  const band = `${line(points, (p) => p.interval[0])} ${line(points.toReversed(), (p) => p.interval[1])}`;
  const said = points.map((point) => `${percent(point.value)} at ${point.checks}`).join(", ");
  return svg(
    "svg",
    { class: "curve", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": said },
    levels.map((level) => [
      svg("line", { x1: left, x2: width - right, y1: y(level), y2: y(level) }),
      svg("text", { x: left - 8, y: y(level) + 4, "text-anchor": "end" }, percent(level)),
    ]),
    svg("polygon", { points: band }),
    svg("polyline", { points: line(points, (point) => point.value) }),
    points.map(({ checks, value }) => [
      svg("circle", { cx: x(checks), cy: y(value), r: 3.5 }),
      svg(
        "text",
        { x: x(checks), y: height - bottom + 18, "text-anchor": "middle" },
        number(checks),
      ),
    ]),
    svg(
      "text",
      { x: x(most / 2), y: height - 4, "text-anchor": "middle" },
      "Checks that the label model learnt from",
    ),
  );
}

function confusions({ confusions: found, wrong }) {
  if (!found.length) {
    return h(
      "p.muted",
      {},
      wrong ? "No random check has found a wrong label." : "They come with the first estimate.",
    );
  }
  const row = ({ true: truth, given, count, of }) =>
    h(
      "tr",
      {},
      h("td", {}, h("bdi", {}, truth)),
      h("td", {}, h("bdi", {}, given)),
      h("td", {}, `${number(count)} of ${number(of)}`),
      h("td", {}, h("progress", { max: of, value: count, "aria-hidden": true })),
    );
  const header = ["True class", "Given as", "Random checks", ""].map((name) => h("th", {}, name));
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, header)),
    h("tbody", {}, found.slice(0, MOST_LISTED).map(row)),
  );
}

function classShares({ class_shares: shares }) {
  const row = ([name, { value, interval }]) =>
    h(
      "tr",
      {},
      h("td", {}, h("bdi", {}, name)),
      h("td", {}, percent(value)),
      h("td", {}, interval.map(percent).join(" to ")),
    );
  const header = ["Class", "Share", "95% interval"].map((name) => h("th", {}, name));
  const largest = Object.entries(shares).sort(([, a], [, b]) => b.value - a.value);
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, header)),
    h("tbody", {}, largest.slice(0, MOST_LISTED).map(row)),
  );
}

function command({ command: text, trial }) {
  const code = h("code", {}, text);
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code);
    await navigator.clipboard.writeText(text);
    fill(copy, "Copied");
  });
  return [
    h("div.command", {}, code, copy),
    h("p.muted", {}, "Run it in the folder where you started this review."),
    (trial.running || store.state.work) &&
      h(
        "p.caution",
        {},
        "The page is doing part of the same work now. The command waits for that part, and uses it.",
      ),
  ];
}
