// What this tab knows: its next rows, the steps that are not on disk yet, and what can be undone.
// A step shows at once. It stays in the browser's storage until the server has stored it.

import { count, labelText, newUid } from "./dom.js";
import { ask, campaign } from "./server.js";

const FEWEST_AHEAD = 3;
const MOST_UNDONE = 200;
const QUIET_MS = 2000;
const WAITING_MS = 250;
const SLOW_MS = 4000;
const OPEN = { label: null, isSkipped: false };

export const session = {
  hand: [], // the row on the screen, and those after it
  unsaved: storedSteps(),
  done: JSON.parse(sessionStorage.getItem(`done ${campaign}`)) ?? [],
  state: null, // the server's last reply
  failure: null, // why there was none since
  last: "",
  notice: "",
  auditFirst: false,
  isShowingHand: false,
};

const listeners = [];
let isSyncing = false;
let isSyncDue = false;
let timer;
let recent = []; // when the latest rows were answered

/** Call a function whenever anything changes, with "undo" or "refusal" if that was the cause. */
export const onChange = (listener) => listeners.push(listener);
const changed = (cause, entry) => listeners.forEach((listener) => listener(cause, entry));

export function notify(text) {
  session.notice = text;
  changed();
}

export function answer(rows, label, isPicked = false) {
  take("answer", rows, { label, isSkipped: false }, labelText(label), isPicked);
}

export const skip = (row) => take("skip", [row], { label: null, isSkipped: true }, "Skipped", true);

export function clear(rows) {
  send("clear", rows, rows.map(() => OPEN));
  session.done = session.done.filter((entry) => !entry.rows.some((row) => has(rows, row)));
  session.last = `${count(rows.length, "row")} made unlabelled`;
  changed();
}

export function undo() {
  const entry = session.done.pop();
  if (!entry) return;
  send("undo", entry.rows, entry.before);
  if (entry.isPicked) session.hand.unshift(...entry.rows);
  session.last = `Undone: ${entry.text}`;
  changed("undo", entry);
}

function take(kind, all, after, what, isPicked) {
  const rows = all.filter((row) => JSON.stringify(row.now) !== JSON.stringify(after));
  if (!rows.length) return;
  const text = `${what} · ${rows.length > 1 ? count(rows.length, "row") : summaryOf(rows[0])}`;
  const before = rows.map((row) => row.now);
  const uid = send(kind, rows, rows.map(() => after), isPicked);
  session.done = [...session.done.slice(-MOST_UNDONE), { uid, rows, before, isPicked, text }];
  session.hand = session.hand.filter((row) => !has(rows, row));
  session.last = text;
  recent.push(Date.now());
  changed();
}

function send(kind, rows, after, picked = false) {
  const changes = rows.map(({ key, check, now }, i) => ({ key, check, before: now, after: after[i] }));
  const time = Math.max(Date.now(), (session.unsaved.at(-1)?.time ?? 0) + 1);
  const step = { uid: newUid(), time, kind, picked, rows: changes };
  localStorage.setItem(`${campaign} ${step.uid}`, JSON.stringify(step));
  rows.forEach((row, i) => (row.now = after[i]));
  session.unsaved.push(step);
  queueMicrotask(sync); // once the caller has updated the hand
  return step.uid;
}

/** Those that a reload or a closed tab left behind. */
function storedSteps() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(`${campaign} `));
  return keys.map((key) => JSON.parse(localStorage.getItem(key))).sort((a, b) => a.time - b.time);
}

addEventListener("pagehide", () => {
  sessionStorage.setItem(`done ${campaign}`, JSON.stringify(session.done.slice(-10)));
});
addEventListener("focus", () => sync());

/** Send the unsaved steps, and get the next rows. One request runs at a time, to keep the order. */
export async function sync() {
  isSyncDue = isSyncing;
  if (isSyncing) return;
  isSyncing = true;
  clearTimeout(timer);
  timer = setTimeout(() => fail("The server does not answer."), SLOW_MS);
  recent = recent.filter((time) => time > Date.now() - 1000);
  const steps = session.unsaved.slice(0, 50);
  const waiting = session.unsaved.slice(50).flatMap((step) => step.rows);
  const kept = session.state && [...session.hand, ...waiting].map((row) => row.key);
  const n = Math.max(FEWEST_AHEAD, 2 * recent.length);
  const reply = await ask("sync", { steps, kept, n, auditFirst: session.auditFirst }).catch(
    (error) => fail(error.message),
  );
  clearTimeout(timer);
  isSyncing = false;
  const isHungry = !reply || (!reply.rows.length && reply.isWorking) || reply.isStarting;
  const isBehind = isSyncDue || session.unsaved.length > steps.length;
  const delay = reply && isBehind ? 0 : isHungry ? WAITING_MS : reply.isWorking ? 700 : QUIET_MS;
  timer = setTimeout(sync, reply ? delay : 1000);
  if (reply) receive(reply, steps, new Set(kept));
}

/** Resolves once all that was done here is on disk, so that the server's replies include it. */
export async function saved() {
  while (session.unsaved.length && !session.failure) {
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

function fail(reason) {
  session.failure = reason;
  changed();
}

function receive(reply, steps, kept) {
  session.state = reply;
  session.failure = null;
  session.unsaved.splice(0, steps.length);
  steps.forEach((step) => localStorage.removeItem(`${campaign} ${step.uid}`));
  const refused = steps.filter((step) => reply.refusals[step.uid]);
  if (refused.length) {
    session.done = session.done.filter((entry) => !reply.refusals[entry.uid]);
    session.notice = `Not saved. ${refused.map((step) => reply.refusals[step.uid]).join(" ")}`;
    session.last = "";
  }
  mergeHand(reply.rows, kept);
  changed(refused.length ? "refusal" : undefined);
}

/** The labeller may have gone on since `kept` was sent. What is on the screen is never swapped. */
function mergeHand(dealt, kept) {
  const byKey = new Map(dealt.map((row) => [row.key, row]));
  const isOnScreen = (row) => session.isShowingHand && row === session.hand[0];
  const still = session.hand.filter(
    (row) => isOnScreen(row) || byKey.has(row.key) || !kept.has(row.key),
  );
  for (const row of still) {
    if (!(isOnScreen(row) && row.suggestion)) {
      row.suggestion = byKey.get(row.key)?.suggestion ?? row.suggestion;
    }
  }
  const busy = [...still, ...session.unsaved.flatMap((step) => step.rows)];
  session.hand = [...still, ...dealt.filter((row) => !kept.has(row.key) && !has(busy, row))];
}

const has = (rows, row) => rows.some((other) => other.key === row.key);

export function summaryOf(row) {
  const longest = row.cells.reduce((best, [, text]) => (text.length > best.length ? text : best), "");
  const isText = row.cells.length === 1 || longest.length > 25;
  return isText ? `“${longest.slice(0, 70)}${longest.length > 70 ? "…" : ""}”` : `id ${row.id}`;
}
