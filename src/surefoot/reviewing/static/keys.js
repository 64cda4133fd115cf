// Which key answers with which class. No key acts at once if a person may be typing a name with it.

import { classes, store } from "./store.js";

const DIGITS = [..."1234567890"];
/** A sign is part of its number: "top-5" has the word "5", and "-5" has not. */
const words = (name) => name.split(/[\s_]+|(?<=[\p{L}\p{N}])[-/]/u).filter(Boolean);

/** The test of whether no class has a word that starts with a key, but for the `owner`'s own "7". */
export function freeKeys() {
  const starts = classes().flatMap((name) => words(name).map((word) => ({ name, word })));
  const byKey = Map.groupBy(starts, ({ word }) => word[0]);
  return (key, owner) =>
    (byKey.get(key) ?? []).every(({ name, word }) => name === owner && word === key);
}

/** Each of the `names` has the key that it has in `kept`, or else its own digit or the next one. */
function assign(names, kept = []) {
  const isFree = freeKeys(),
    keys = new Map(kept.filter(([name]) => names.includes(name)));
  for (const name of names.filter((name) => !keys.has(name))) {
    const wanted = [...words(name).filter((word) => DIGITS.includes(word)), ...DIGITS];
    const key = wanted.find((key) => isFree(key, name) && ![...keys.values()].includes(key));
    if (key) keys.set(name, key);
  }
  return keys;
}

export const hasManyClasses = () => store.state.classes_of_data > DIGITS.length;

/** By name. With few classes, each keeps its key. With many, the keys go to the `shortlist`. */
export function classKeys(shortlist) {
  if (hasManyClasses()) return assign(shortlist);
  const place = `keys ${store.state.identity}`;
  const keys = [...assign(classes(), JSON.parse(localStorage.getItem(place)) ?? [])];
  localStorage.setItem(place, JSON.stringify(keys));
  const isFree = freeKeys();
  return new Map(keys.filter(([name, key]) => isFree(key, name)));
}
