// The view of progress: the score, the advice on stopping, the shares, and the downloads.

import { $, count, element, fill, percent, rounded, say } from "./dom.js";
import { ask, request } from "./server.js";
import { saved, session, sync } from "./session.js";

const MOST_ROWS_UNASKED = 200_000; // beyond that, estimating keeps the model from picking for long

const formatOf = (score) => (score.metric === "RMSE" ? rounded : percent);
const paragraph = (text, kind) => text && element("p", { class: kind }, text);

export function scoreText(score) {
  const format = formatOf(score);
  return `${score.metric} ${format(score.value)} (${format(score.low)} to ${format(score.high)})`;
}

export function progressView() {
  const section = $("#progress-view");
  let visit = 0;

  async function enter() {
    const own = ++visit;
    const isWanted = () => visit === own && !section.hidden;
    if (session.state.progress) render(session.state.progress);
    else fill($("#quality"), paragraph("Waiting for the model…", "quiet"));
    section.ariaBusy = "true";
    try {
      await saved();
      const progress = await ask("progress", {}, isWanted);
      if (!progress) return;
      render(progress);
      if (progress.score && session.state.task.kind !== "outputs") offerEstimates(progress, isWanted);
    } catch (error) {
      fill($("#quality"), paragraph(error.message));
    } finally {
      section.ariaBusy = null;
    }
  }

  $("#audit-first input").addEventListener("change", (event) => {
    session.auditFirst = event.target.checked;
    if (session.auditFirst) session.hand = session.hand.filter((row) => row.isAudit);
    sync();
  });
  $("#downloads").addEventListener("click", ({ target }) => target.dataset.file && download(target));
  return { enter, update() {}, keys: {} };
}

function render(progress) {
  const { counts, nAuditSkipped, score, coldStart, recall, stop, cautions } = progress;
  const isAuditOpen = counts.audited + nAuditSkipped < counts.audit;
  const whyNone = coldStart
    ? `There is no model yet: ${coldStart}.`
    : counts.audit
      ? "Not measured yet. It comes from the audit rows, which are mixed in as you label."
      : "Not measured, as no rows are set aside for an audit.";
  const format = score && formatOf(score);
  fill(
    $("#quality"),
    score && element("p", { class: "figure" }, format(score.value), " ", element("small", {}, score.metric)),
    paragraph(
      score
        ? `95% interval: ${format(score.low)} to ${format(score.high)}, from ${count(score.n, "audit row")}. ` +
            `The model never learns from those.${isAuditOpen ? " More of them narrow the interval." : ""}`
        : whyNone,
    ),
    paragraph(
      score && nAuditSkipped && `It leaves out ${count(nAuditSkipped, "skipped audit row")}. Skipping hard rows flatters it.`,
      "warn",
    ),
    ...cautions.map((text) => paragraph(text, "warn")),
  );
  $("#audit-first").hidden = !isAuditOpen;
  const goOn = recall
    ? "Not yet: too many relevant rows may still be unread."
    : "No rule says so yet. Stop when the score is good enough for your use, or when this says that the predictions no longer change.";
  fill($("#stopping"), paragraph(stop ? `Yes: ${stop}.` : goOn), paragraph(recall && `Recall: ${recall}`));
  const rows = {
    "Labelled for the model": counts.labeled,
    "Audit rows labelled": counts.audit ? `${counts.audited} of ${counts.audit}` : null,
    Skipped: counts.skipped + nAuditSkipped,
    "Out in sheets": counts.pending || null,
    Unlabelled: counts.unlabeled + counts.audit - counts.audited - nAuditSkipped,
    "In all": counts.rows,
  };
  const entries = Object.entries(rows).filter(([, n]) => n !== null);
  fill($("#counts"), ...entries.flatMap(([name, n]) => [element("dt", {}, name), element("dd", {}, n.toLocaleString("en"))]));
  renderShares(progress, null, paragraph(counts.audit && "Estimates come once there is a score.", "quiet"));
}

function offerEstimates(progress, isWanted) {
  async function estimate() {
    renderShares(progress, null, paragraph("Estimating from the model and the audit…", "quiet"));
    try {
      const reply = await ask("estimates", {}, isWanted);
      if (reply) renderShares(progress, reply.estimates, ...reply.cautions.map((text) => paragraph(text, "quiet")));
    } catch (error) {
      renderShares(progress, null, paragraph(error.message, "quiet"));
    }
  }
  if (progress.counts.rows <= MOST_ROWS_UNASKED) return estimate();
  const button = element("button", { type: "button" }, "Estimate (it reads every row)");
  button.addEventListener("click", estimate);
  renderShares(progress, null, element("p", {}, button));
}

function renderShares({ classes, counts }, estimates, ...notes) {
  $("#shares-card").hidden = !classes.length && !counts.audit;
  if (session.state.task.kind === "number") {
    const [value, low, high] = estimates?.[0].slice(1).map(rounded) ?? [];
    return fill($("#shares"), paragraph(value && `The mean is ${value} (95% interval: ${low} to ${high}).`), ...notes);
  }
  const taught = new Map(classes);
  const lines = estimates?.toSorted((a, b) => b[1] - a[1]) ?? classes.map(([name]) => [name]);
  const widest = Math.max(...lines.map((line) => line[3]));
  const heads = ["Class", "Labels", ...(estimates ? ["Share of the pool", "95% interval"] : [])];
  const line = ([name, value, low, high]) =>
    element(
      "tr",
      {},
      element("th", { scope: "row", dir: "auto" }, name ?? "(cannot be labelled)"),
      element("td", {}, String(taught.get(name) ?? 0)),
      estimates && element("td", {}, percent(value, 1)),
      estimates && element("td", { class: "interval" }, `${percent(low, 1)} to ${percent(high, 1)}`, range(low / widest, value / widest, high / widest)),
    );
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...heads.map((text) => element("th", { scope: "col" }, text)))),
    element("tbody", {}, ...lines.map(line)),
  );
  fill($("#shares"), ...notes, table);
}

function range(low, value, high) {
  const bar = element("span", { class: "range", "aria-hidden": true });
  for (const [name, share] of Object.entries({ low, value, high })) {
    bar.style.setProperty(`--${name}`, percent(share, 2));
  }
  return bar;
}

async function download(button) {
  const { file } = button.dataset;
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  say($("#download-state"), `Making ${file}…`);
  try {
    await saved();
    const href = URL.createObjectURL(await (await request(`download/${file}`)).blob());
    element("a", { href, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    say($("#download-state"), `${file} is in your downloads.`);
  } catch (error) {
    say($("#download-state"), `${file} could not be made. ${error.message}`);
  }
  button.ariaDisabled = null;
}
