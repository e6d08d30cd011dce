// The main view: one row at a time.

import { $, count, element, fill, labelText } from "./dom.js";
import * as picker from "./picker.js";
import { preload, rowContent } from "./row.js";
import { answer, session, skip, undo } from "./session.js";

export function labelView(showLike) {
  const card = $("#row");
  const preloaded = new WeakSet();
  let shown; // a row, or the text that says why there is none
  let suggestion;
  let start;
  let classes;

  const withRow = (act) => () => session.hand.length && act(session.hand[0]);
  const keys = { ArrowRight: withRow(skip), ArrowLeft: undo, "=": withRow(showLike) };
  $("#skip").addEventListener("click", (event) => event.detail < 2 && keys.ArrowRight());
  $("#like").addEventListener("click", keys["="]);

  function update() {
    const row = session.hand[0];
    const now = row ?? whyNoRow();
    const isNew = now !== shown;
    if (isNew) {
      fill(card, ...(row ? content(row) : [element("p", { class: "quiet" }, now)]));
      card.dataset.id = row?.id ?? "";
      card.scrollTop = 0;
      $("#skip").disabled = !row;
      $("#like").disabled = !row || row.isAudit;
    }
    const known = session.state?.task.classes.length;
    const hasNews = row?.suggestion !== suggestion || known !== classes;
    if (!row) picker.close();
    else if (isNew || (hasNews && picker.isUntouched())) {
      const onLabel = (label) => answer([row], label, true);
      // Ticks that turned up while the labeller was reading would be saved unseen.
      if (isNew || session.state.task.kind !== "tags") start = row.suggestion?.label;
      picker.open({ suggestion: row.suggestion, start, onLabel });
      if (isNew || document.activeElement === document.body) focus();
    }
    [shown, suggestion, classes] = [now, row?.suggestion, known];
    for (const next of session.hand.filter((each) => !preloaded.has(each))) {
      preloaded.add(next);
      preload(next);
    }
  }

  function enter() {
    shown = undefined;
    update();
  }

  // On a touch screen, the keyboard would cover the row.
  const focus = () => matchMedia("(pointer: coarse)").matches || picker.field.focus({ preventScroll: true });
  return { enter, update, keys };
}

function content(row) {
  const why = row.isAudit
    ? "Audit row: it measures the model, so there is no suggestion"
    : row.isRandom && "Random row, while the model is busy";
  const label = session.state.task.kind === "class" && row.suggestion?.label;
  return [
    element("div", { class: "content" }, ...rowContent(row, "large")),
    element("p", { class: "about" }, element("span", {}, `id ${row.id}`), why && element("span", { class: "badge" }, why)),
    label && element("p", { class: "unseen" }, `Suggested: ${labelText(label)}`),
  ];
}

function whyNoRow() {
  const { state, failure, unsaved } = session;
  if (failure) return "More rows come when the server is back.";
  if (!state || state.isStarting || unsaved.length) return "Picking rows…";
  if (state.problem) return "The model cannot pick rows. You can still search, correct and download.";
  const out = state.nOut ? `, but for ${count(state.nOut, "row")} in another tab or a sheet` : "";
  return `No rows are left to label${out}. The results are under Progress.`;
}
