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
  /** Batches of edits, each {identity, edits: [{row, was, now}]}. */
  outbox: JSON.parse(sessionStorage.getItem("outbox")) ?? [],
  /** What undo takes back: {edits}, and the `sample` if it came from Check. */
  done: [],
  /** Why the last request failed, as long as it is being repeated. */
  failure: null,
  /** Edits that were not made: {edit, answer} for a conflict, or {message}. */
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

export function answer(edits, sample) {
  store.done = [...store.done.slice(-MOST_UNDONE), { edits, sample }];
  send(edits);
}

/** Returns what was taken back, if there was anything. */
export function undo() {
  const last = store.done.pop();
  if (last) send(last.edits.map(({ row, was, now }) => ({ row, was: now, now: was })));
  return last;
}

export const refresh = () => wake();

function send(edits) {
  store.outbox.push({ identity: store.state.identity, edits });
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
  if (!batch || !store.state) return call("state");
  let state = store.state;
  try {
    const reply = await call("save", batch);
    state = reply.state;
    for (const { row, answer } of reply.refused) {
      const edit = batch.edits.find((each) => each.row === row);
      store.rejected.push({ edit, answer });
      forget([edit]);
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

function forget(edits) {
  for (const entry of store.done) entry.edits = entry.edits.filter((e) => !edits.includes(e));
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
