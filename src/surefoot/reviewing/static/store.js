// What the server last said, and the answers that are on their way to it.
//
// An answer waits in the outbox, which outlasts a reload, until the server says that it is on
// disk. Requests go one at a time and in order, so an older reply never replaces a newer one.

const BUSY_POLL = 700,
  IDLE_POLL = 5000,
  RETRY = 1000,
  MOST_UNDONE = 200;

export const store = {
  state: null,
  /** The server gives each tab other samples. `shown` are the rows that this one has brought up. */
  tab: { name: crypto.randomUUID(), shown: [] },
  /** Batches of edits, each {identity, edits: [{row, was, now}], isUndo, tries}. */
  outbox: JSON.parse(sessionStorage.getItem("outbox")) ?? [],
  /** What undo takes back: {edits}, and the `sample` if it came from Check. */
  done: [],
  /** Why the last request failed, as long as it is being repeated. */
  failure: null,
  /** Edits that were not made: {edit, sample} for a conflict, or {message}. */
  rejected: [],
};
const listeners = new Set();
let wake = () => {};

export function subscribe(listener) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function changed() {
  for (const listener of [...listeners]) listener();
}

export async function call(name, body = {}) {
  let reply;
  try {
    const signal = AbortSignal.timeout(30_000);
    reply = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify(body), signal });
  } catch {
    throw new Error("The server does not answer. If it was stopped, run the same command again.");
  }
  if (reply.ok) return reply.json();
  const isJson = reply.headers.get("content-type") === "application/json";
  const error = new Error(isJson ? (await reply.json()).error : await reply.text());
  throw Object.assign(error, { isFinal: reply.status === 400 || reply.status === 404 });
}

export const pendingEdits = () => store.outbox.flatMap((batch) => batch.edits);

/** The server's classes, then those that only unsaved answers name. */
export function classes() {
  const named = pendingEdits().map((edit) => edit.now.label);
  return [...new Set([...store.state.classes, ...named.filter(Boolean)])];
}

export function descriptions() {
  const unsaved = pendingEdits().map(({ now }) => [now.label, now.description]);
  return new Map([...Object.entries(store.state.descriptions), ...unsaved.filter(([, is]) => is)]);
}

export function answer(edits, sample) {
  store.done = [...store.done.slice(-MOST_UNDONE), { edits, sample }];
  send(edits);
}

/** Returns what was taken back, if there was anything. */
export function undo() {
  const last = store.done.pop();
  if (last)
    send(
      last.edits.map(({ row, was, now }) => ({ row, was: now, now: was })),
      true,
    );
  return last;
}

export const refresh = () => wake();

/** The tab's samples are free for others, and for this one after a reload. */
export const leave = () => navigator.sendBeacon("api/leave", JSON.stringify({ tab: store.tab }));

function send(edits, isUndo = false) {
  store.outbox.push({ identity: store.state.identity, edits, isUndo, tries: 0 });
  keepOutbox();
  changed();
  wake();
}

function keepOutbox() {
  try {
    sessionStorage.setItem("outbox", JSON.stringify(store.outbox));
  } catch {
    sessionStorage.removeItem("outbox"); // it is full, and leaving the page asks first
  }
}

async function exchange() {
  const [batch] = store.outbox;
  const { tab } = store;
  if (!batch || !store.state) return call("state", { tab });
  let state = store.state;
  batch.tries += 1;
  keepOutbox();
  try {
    const reply = await call("save", { tab, identity: batch.identity, edits: batch.edits });
    state = reply.state;
    for (const sample of reply.refused) {
      const edit = batch.edits.find((each) => each.row === sample.row);
      const isAlike = isSame(sample.answer, edit.now);
      if (!isAlike) store.rejected.push({ edit, sample });
      // An earlier try may have saved it, and only lost its reply.
      if (!isAlike || batch.tries === 1) forget([edit]);
    }
  } catch (error) {
    if (!error.isFinal) throw error;
    const { message } = error;
    if (!store.rejected.some((each) => each.message === message)) store.rejected.push({ message });
    forget(batch.edits);
  }
  store.outbox.shift();
  keepOutbox();
  return state;
}

const isSame = (one, other) =>
  one.kind === other.kind &&
  one.label === other.label &&
  (one.drawn === "accepted") === (other.drawn === "accepted");

/** This tab did not give these rows their answers, so its undo must not take them away. */
function forget(edits) {
  const rows = new Set(edits.map((edit) => edit.row));
  for (const entry of [...store.done, ...store.outbox.slice(1).filter((batch) => batch.isUndo)]) {
    entry.edits = entry.edits.filter((edit) => !rows.has(edit.row));
  }
  store.done = store.done.filter((entry) => entry.edits.length);
}

export async function run() {
  for (;;) {
    try {
      const state = await exchange();
      // Rows now stand for other samples, so nothing on the screen is right any more.
      const isOther = store.state && state.identity !== store.state.identity;
      // A reload would take away the news that answers were not saved.
      if (isOther && !store.rejected.length) return location.reload();
      if (!isOther) store.state = state;
      store.failure = null;
    } catch (error) {
      store.failure = error.message;
    }
    changed();
    if (store.outbox.length && !store.failure) continue;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, store.failure ? RETRY : store.state?.work ? BUSY_POLL : IDLE_POLL);
    });
  }
}
