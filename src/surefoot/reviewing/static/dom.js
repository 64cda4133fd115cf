// Elements are built from text nodes and never from markup, so a user's text stays text.

/** h("button.quiet", {onclick}, "Undo"). Children that are null or false are left out. */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key === "role" || key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, ...children);
}

export function svg(name, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child));
  return element;
}

export function button(label, onclick, { key, style = "plain", disabled = false } = {}) {
  const hint = key && h("kbd", { "aria-hidden": true }, key);
  return h(`button.${style}`, { type: "button", onclick, disabled }, label, hint);
}

/** What a view shows in place of its content: loading, empty, done or an error. */
export function placeholder(title, ...details) {
  return h("div.placeholder", {}, h("h2", {}, title), details);
}

export function workInProgress(work) {
  const known = work?.steps > 1 ? { max: work.steps, value: work.done } : {};
  return [h("progress", known), h("span", {}, `${work?.title ?? "Loading"}…`)];
}

export function catchingUp() {
  return placeholder("One moment", workInProgress({ title: "Saving your answers" }));
}

/** A modal dialog that removes itself when it closes. It has the keys while it is open. */
export function dialog(title, style, ...content) {
  const element = h(`dialog.${style}`, { "aria-label": title });
  // The close event comes a frame late, and until then a closed dialog can take the next key.
  const removeIfClosed = () => element.open || element.remove();
  new MutationObserver(removeIfClosed).observe(element, { attributeFilter: ["open"] });
  const close = button("Close", () => element.close(), { key: "Esc", style: "quiet" });
  fill(element, h("div.dialog-top", {}, h("h2", {}, title), close), content);
  element.addEventListener("click", (event) => event.target === element && element.close());
  element.addEventListener("keydown", (event) => event.stopPropagation());
  document.body.append(element);
  element.showModal();
  return element;
}

export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const confidence = (share) => (share > 0.99 ? "over 99%" : percent(share));
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const isUndo = (event) => (event.ctrlKey || event.metaKey) && event.key === "z";
export const hasModifier = (event) =>
  (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
