// The frame around the views: switching between them, the keys, and the lines of status.

import { $, count, say } from "./dom.js";
import { labelView } from "./label.js";
import { gridView, historyView, searchView } from "./lists.js";
import * as picker from "./picker.js";
import { progressView, scoreText } from "./progress.js";
import { ask } from "./server.js";
import { notify, onChange, session, sync, undo } from "./session.js";

const views = {
  label: labelView(showLike),
  grid: gridView(showLike),
  search: searchView(showLike),
  history: historyView(showLike),
  progress: progressView(),
};
const names = Object.keys(views);
let current = null;

function showLike(row) {
  if (row.isAudit) return notify("Teaching the model rows like an audit row would flatter its score.");
  views.grid.aimAt(row);
  show("grid");
}

function show(name) {
  if (name !== current) views[current]?.leave?.();
  current = name;
  history.replaceState(null, "", `#${name}`);
  for (const each of names) {
    $(`#${each}-view`).hidden = each !== name;
    $(`nav [href="#${each}"]`).ariaCurrent = each === name ? "page" : null;
  }
  session.isShowingHand = name === "label";
  say($("#undo kbd"), name === "label" ? "←" : "Ctrl Z");
  picker.close();
  scrollTo(0, 0);
  views[name].enter();
}

const showAddressed = () => show(names.find((name) => `#${name}` === location.hash) ?? "label");
const turn = (step) => show(names.at((names.indexOf(current) + step) % names.length));
const KEYS = {
  "?": () => $("#help").showModal(),
  "/": () => show("search"),
  "[": () => turn(-1),
  "]": () => turn(1),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!current || event.defaultPrevented || event.isComposing || $("dialog[open]")) return;
  if (target.matches("[type=search]")) {
    if (key === "Escape") target.blur();
    return;
  }
  const isTyping = target === picker.field && picker.field.value !== "";
  const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && key.toLowerCase() === "z";
  // Some keyboards need Alt or AltGr for a bracket.
  const isChord = event.metaKey || (event.ctrlKey && !event.altKey) || (event.altKey && !KEYS[key]);
  const command = isUndo ? undo : isChord ? null : (views[current].keys[key] ?? KEYS[key]);
  const hasOwnUse =
    (target.matches("select") && !KEYS[key]) || (key === "Enter" && target.matches("a, button"));
  // A key that is held down would label rows unseen.
  const isHeld = event.repeat && !isTyping && /^(Enter|Arrow(Left|Right)|\d|z)$/.test(key);
  if (hasOwnUse || (isChord && !isUndo)) return;
  if (isHeld) event.preventDefault();
  else if (command && !isTyping) {
    event.preventDefault();
    command();
  } else if (picker.press(key)) event.preventDefault();
  else if (key.length === 1 && key !== " " && !isUndo) picker.field.focus();
});

addEventListener("hashchange", () => current && showAddressed());
$("#help-button").addEventListener("click", KEYS["?"]);
$("#undo").addEventListener("click", undo);
$("#notice button").addEventListener("click", () => notify(""));
$("#problem button").addEventListener("click", () =>
  ask("leave-out").then(sync, (error) => notify(error.message)),
);

function showStatus() {
  const { state, failure, unsaved, done } = session;
  const waiting = count(unsaved.length, "answer");
  const kept = unsaved.length ? ` This browser keeps ${waiting} until then.` : " All your answers are saved.";
  say($("#offline"), failure && `Not connected. ${failure}${kept}`);
  say($("#saved"), failure ? (unsaved.length ? `${waiting} not saved` : "Not connected") : unsaved.length ? "Saving…" : "Saved");
  $("#saved").className = failure ? "bad" : unsaved.length ? "quiet" : "good";
  say($("#notice span"), session.notice, $("#notice"));
  if ($("#last").textContent !== session.last) $("#last").textContent = session.last;
  $("#undo").disabled = !done.length;
  if (!state) return;
  const { problem, progress } = state;
  say($("#labeler"), state.labeler && `as ${state.labeler}`);
  say($("#count"), `${state.nLabeled.toLocaleString("en")} labelled`);
  say($("#score"), progress?.score && scoreText(progress.score));
  say($("#starting"), !progress && !problem && "The model is starting…");
  say($("#advice"), progress?.stop && `You can stop: ${progress.stop}.`);
  say($("#problem span"), problem && `The model has failed. Your labels are safe. ${problem.message}`, $("#problem"));
  $("#problem button").hidden = !problem?.hasRows;
}

onChange((cause, entry) => {
  showStatus();
  if (!session.state) return;
  if (!current) showAddressed();
  else if (cause === "undo" && entry.isPicked && current !== "label" && current !== "history") show("label");
  else views[current].update(cause, entry);
});
$("#blocked").remove();
sync();
