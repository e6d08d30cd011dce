// The views of many rows: the grid, the search and the history.

import { $, say, setOptions } from "./dom.js";
import { ask } from "./server.js";
import { session, summaryOf } from "./session.js";
import { classOptions, Sheet } from "./sheet.js";

const N_NEAREST = 12;

function viewOf(sheet, enter) {
  const update = (cause, entry) => {
    if (cause === "undo") sheet.restore(entry);
    if (cause === "refusal") enter();
  };
  return { enter, update, keys: sheet.keys };
}

export function gridView(showLike) {
  const sheet = new Sheet($("#grid-view"), { showLike });
  const select = $("#grid-class select");
  let like = null;

  function load(takesFocus) {
    const { kind } = session.state.task;
    const label = select.value;
    say($("#grid-like"), like && `Rows like ${summaryOf(like)}`);
    if (like) {
      const row = like;
      const withOwn = (reply) =>
        reply && { rows: row.now.label === null ? [row, ...reply.rows] : reply.rows };
      return sheet.load({
        fetch: (_, isWanted) => ask("grid", { like: row.key }, isWanted).then(withOwn),
        isTicked: (_, position) => position < N_NEAREST,
        start: like.now.label ?? like.suggestion?.label,
        empty: "No rows are left.",
      });
    }
    if (!label) {
      return sheet.message("Choose “More like this” on any row, to label the rows like it at once.");
    }
    if (session.state.progress?.coldStart) {
      return sheet.message("There is no model yet. Label a few rows, or choose “More like this” on one.");
    }
    const start = kind === "tags" ? [label] : label;
    const source = {
      fetch: (_, isWanted) => ask("grid", { label }, isWanted),
      isTicked: (row) => JSON.stringify(row.suggestion?.label) === JSON.stringify(start),
      start,
      empty: "The model has no example of this yet. Find one under Search.",
    };
    sheet.load(source, takesFocus);
  }

  select.addEventListener("change", () => {
    like = null;
    load(false);
  });
  select.addEventListener("keydown", (event) => event.key === "Enter" && $("#grid-view .tiles input")?.focus());
  const view = viewOf(sheet, () => {
    const options = classOptions();
    setOptions(select, like ? [["", "…"], ...options] : options);
    if (like) select.value = "";
    $("#grid-class").hidden = !options.length;
    load(true);
  });
  return { ...view, aimAt: (row) => (like = row), leave: () => (like = null) };
}

export function searchView(showLike) {
  const sheet = new Sheet($("#search-view"), { showLike });
  const field = $("#search-view input");
  $("#search-view form").addEventListener("submit", (event) => {
    event.preventDefault();
    const text = field.value;
    sheet.load({
      fetch: (_, isWanted) => ask("search", { text }, isWanted),
      words: text.split(/\s+/).filter(Boolean),
      empty: "No unlabelled row has any of these words.",
    });
  });
  return viewOf(sheet, () => {
    sheet.message("Find first examples of a class that has not come up yet.");
    field.focus();
    field.select();
  });
}

export function historyView(showLike) {
  const sheet = new Sheet($("#history-view"), { corrects: true, showLike });
  const [which, withClass] = [$("#history-which"), $("#history-class")];

  function load(takesFocus) {
    withClass.parentElement.hidden = which.value !== "newest" || withClass.length < 2;
    if (which.value === "suspect" && session.state.progress?.coldStart) {
      return sheet.message("There is no model yet to doubt a label.");
    }
    const wanted = { which: which.value, label: withClass.value || null };
    const fetch = (start, isWanted) => ask("history", { ...wanted, start }, isWanted);
    sheet.load({ fetch, empty: "There are none yet." }, takesFocus);
  }

  $("#history-view form").addEventListener("change", () => load(false));
  return viewOf(sheet, () => {
    setOptions(withClass, [["", "any label"], ...classOptions()]);
    load(true);
  });
}
