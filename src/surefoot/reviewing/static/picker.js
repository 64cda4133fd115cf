// Choosing a class: by its key, by typing part of its name, or by a click.

import { counted, fill, h, hasModifier } from "./dom.js";
import { classKeys, hasManyClasses } from "./keys.js";
import { classes, descriptions } from "./store.js";

const MOST_LISTED = 200;
const plain = (text) =>
  text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();

const A_SLIP = 5;

/** Whether one letter too many, too few, wrong or swapped makes one name of the other. */
function isSlip(one, other) {
  const shortened = (name) => [name, ...[...name].map((_, at, all) => all.toSpliced(at, 1).join(""))];
  const theirs = new Set(shortened(other));
  return other.length > 3 && shortened(one).some((own) => theirs.has(own));
}

/** Lower is better: the name itself, its start, the starts of its words, any part, or a slip. */
function rank(name, typed) {
  const [own, words] = [plain(name), plain(typed).split(" ")];
  if (name === typed) return 0;
  if (own === plain(typed)) return 1;
  if (own.startsWith(plain(typed))) return 2;
  if (words.every((word) => ` ${own}`.includes(` ${word}`))) return 3;
  if (words.every((word) => own.includes(word))) return 4;
  return isSlip(own, plain(typed)) ? A_SLIP : Infinity;
}

export function classPicker(onPick, onChange = () => {}) {
  let sample = null,
    shortlist = [],
    keys = new Map(),
    options = [],
    active = -1,
    isNaming = false;
  const id = `classes-${crypto.randomUUID()}`;
  const list = h("ul.options", { id, role: "listbox", "aria-label": "Classes", tabIndex: -1 });
  const input = h("input", {
    role: "combobox",
    "aria-label": "Find a class",
    "aria-controls": id,
    "aria-expanded": true,
    autocomplete: "off",
    spellcheck: false,
    maxLength: 500,
    oninput: () => draw(),
  });

  /** A new class's name may be followed by a colon, a space and its description. */
  function typedClass() {
    const [, name, description] = (isNaming && input.value.match(/^(.+?): (.*)$/)) || [];
    return [(name ?? input.value).trim(), description?.trim()];
  }

  function draw() {
    const [typed, description] = typedClass();
    const described = descriptions();
    const ranked = [...new Set([...shortlist, ...classes()])].map((name) => ({
      name,
      key: keys.get(name),
      about: described.get(name),
      rank: typed ? rank(name, typed) : 0,
    }));
    options = ranked.filter((o) => o.rank < Infinity).sort((a, b) => a.rank - b.rank);
    const unlisted = options.splice(MOST_LISTED).length;
    active = typed && options[0]?.rank < A_SLIP ? 0 : -1;
    const isDoubtful = options.some((option) => option.rank === A_SLIP);
    // A slip of the keys must not make a class, so Enter does that only when asked to.
    if (typed && !options.some((option) => option.rank <= 1)) {
      options[isNaming ? "unshift" : "push"]({ name: typed, about: description, isNew: true });
      if (isNaming) active = isDoubtful ? -1 : 0;
    }
    const invitation =
      shortlist.length > 1 ? "None of these? Type to find it" : "Type to find a class";
    input.placeholder = isNaming ? "Its name, or name: description" : invitation;
    const more = unlisted > 0 && h("li.muted", {}, `and ${counted(unlisted, "other")}: type`);
    fill(
      list,
      options.map((option, index) => item(option, index, typed || isNaming)),
      more,
    );
    list.scrollTop = 0;
    highlight();
  }

  function item(option, index, isTyping) {
    const { name, key, about, isNew } = option;
    const followsShortlist = !isTyping && index > 0 && index === shortlist.length;
    return h(
      followsShortlist ? "li.others" : "li",
      {
        id: `${id}-${index}`,
        role: "option",
        onmousedown: (event) => event.preventDefault(),
        onclick: () => pick(option),
      },
      key && !isTyping && h("kbd", { "aria-hidden": true }, key),
      h(
        "span.name",
        {},
        isNew && h("span.muted", {}, "New class: "),
        h("bdi", {}, name),
        about && h("small.muted", { dir: "auto" }, about),
      ),
      option.rank === A_SLIP && h("span.tag", {}, "did you mean this?"),
      name === sample?.given && h("span.tag", {}, "given"),
      name === sample?.guess?.name && h("span.tag.suggested", {}, "suggested"),
    );
  }

  function highlight() {
    options.forEach((_, index) => (list.children[index].ariaSelected = index === active));
    input.setAttribute("aria-activedescendant", active < 0 ? "" : `${id}-${active}`);
    list.children[active]?.scrollIntoView({ block: "nearest" });
    onChange();
  }

  function reset(naming = false) {
    [input.value, isNaming] = ["", naming || !classes().length];
    draw();
  }

  function pick({ name }) {
    const description = typedClass()[1] ?? "";
    reset();
    onPick(name, description);
  }

  /** Whether the key was the picker's. A held key answers once. */
  function onKey(event) {
    if (hasModifier(event) || event.isComposing) return false;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const direct = !picker.isTyping() && options.find((option) => option.key === event.key);
    if (step) {
      active = Math.max(0, Math.min(options.length - 1, active + step));
      highlight();
    } else if (direct || (event.key === "Enter" && active >= 0)) {
      if (!event.repeat) pick(direct || options[active]);
    } else if (event.key === "Escape" && picker.isTyping()) reset();
    else return false;
    return true;
  }

  const picker = {
    element: h("div.picker", {}, input, list),
    input,
    onKey,
    isTyping: () => input.value !== "" || (isNaming && classes().length > 0),
    /** The classes at the top of the list, from the highlighted one on. */
    listed: () =>
      options
        .slice(Math.max(0, active))
        .filter((o) => !o.isNew)
        .map((o) => o.name),
    askForName() {
      reset(true);
      input.focus();
    },
    show(next) {
      sample = next;
      shortlist = hasManyClasses() ? (sample?.shortlist ?? []) : [];
      keys = classKeys(shortlist);
      reset();
    },
  };
  return picker;
}
