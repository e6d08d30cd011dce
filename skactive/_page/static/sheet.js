// Many rows at once: tick some, and give them all one label. Three views are made of this.

import { $, count, element, fill, labelText, say } from "./dom.js";
import * as picker from "./picker.js";
import { rowContent } from "./row.js";
import { answer, clear, saved, session } from "./session.js";

const PAGE = 12;

export class Sheet {
  #rows = [];
  #ticked = new Set();
  #first = 0; // the position of the first row on the screen
  #source = null;
  #total = 0;
  #cursor = 0;

  /** A sheet that `corrects` keeps the rows that have a label. Others drop them. */
  constructor(section, { corrects = false, showLike }) {
    section.append($("#sheet").content.cloneNode(true));
    this.section = section;
    this.corrects = corrects;
    this.list = $(".tiles", section);
    this.status = $("[role=status]", section);
    this.list.classList.toggle("lines", corrects);
    const actions = {
      all: () => this.#tickAll(),
      like: () => this.#shown.length && showLike(this.#shown[this.#cursor]),
      clear: () => this.#withTargets(clear),
      back: () => this.#turn(-PAGE),
      next: () => this.#turn(PAGE),
    };
    this.buttons = {};
    for (const button of section.querySelectorAll("[data-do]")) {
      this.buttons[button.dataset.do] = button;
      button.addEventListener("click", actions[button.dataset.do]);
    }
    this.buttons.clear.hidden = !corrects;
    this.keys = { "*": actions.all, "=": actions.like, PageUp: actions.back, PageDown: actions.next };
    this.list.addEventListener("keydown", (event) => this.#move(event));
    this.message("");
  }

  get #shown() {
    return this.#rows.slice(this.#first, this.#first + PAGE);
  }

  /** The ticked rows on the screen. In a list to correct, the row at the cursor will do. */
  get #targets() {
    const ticked = this.#shown.filter((row) => this.#ticked.has(row));
    return ticked.length || !this.corrects ? ticked : this.#shown.slice(this.#cursor).slice(0, 1);
  }

  message(text) {
    [this.#source, this.#rows, this.#total] = [null, [], 0];
    this.#render(text);
  }

  /**
   * Show what `source.fetch(start, isWanted)` gives. `source` may also say which rows `isTicked`
   * at first, the label to `start` from, the `words` to highlight, and what to say if it is `empty`.
   */
  async load(source, takesFocus = true) {
    this.message("Looking…");
    this.#source = source;
    [this.#first, this.#cursor] = [0, 0];
    if (await this.#fetch()) this.#render(source.empty, takesFocus);
  }

  /** After an undo, show the rows as they are again. */
  restore(entry) {
    if (this.corrects) return this.#source && this.load(this.#source);
    if (entry.isPicked || !this.#source) return;
    const others = this.#rows.filter((row) => !entry.rows.some(({ key }) => key === row.key));
    const back = entry.rows.filter((row) => row.now.label === null);
    this.#rows = others.toSpliced(this.#first, 0, ...back);
    this.#total = this.#rows.length;
    this.#render(this.#source.empty, true);
  }

  async #fetch() {
    const source = this.#source;
    const isWanted = () => this.#source === source && !this.section.hidden;
    try {
      await saved();
      const reply = await source.fetch(this.#rows.length, isWanted);
      if (!reply) return false;
      this.#rows.push(...reply.rows);
      this.#total = reply.total ?? this.#rows.length;
      reply.rows.filter(source.isTicked ?? (() => false)).forEach((row) => this.#ticked.add(row));
      return true;
    } catch (error) {
      if (isWanted()) this.message(error.message);
      return false;
    }
  }

  async #turn(step) {
    const first = Math.max(0, this.#first + step);
    if (first >= this.#total || first === this.#first) return;
    if (first >= this.#rows.length && !(await this.#fetch())) return;
    [this.#first, this.#cursor] = [first, 0];
    this.#render(this.#source.empty, true);
  }

  #withTargets(act) {
    const targets = this.#targets;
    if (!targets.length) return say($("#picker-hint"), "Tick the rows first, with Space or a click.");
    act(targets);
    if (this.corrects) targets.forEach((row) => this.#ticked.delete(row));
    else {
      // In a grid, the rows that were left unticked are not of this class, so it moves on.
      const passed = this.#source.isTicked ? this.#shown.length - targets.length : 0;
      this.#rows = this.#rows.filter((row) => !targets.includes(row));
      [this.#total, this.#cursor] = [this.#rows.length, 0];
      this.#first += passed;
      if (this.#first >= this.#total && this.#source.isTicked) return this.load(this.#source);
      if (this.#first >= this.#total) this.#first = 0;
    }
    this.#render(this.#source.empty, true);
  }

  #tickAll() {
    const areAll = this.#shown.every((row) => this.#ticked.has(row));
    this.#shown.forEach((row) => (areAll ? this.#ticked.delete(row) : this.#ticked.add(row)));
    this.#render(this.#source?.empty, true);
  }

  #render(ifEmpty, takesFocus = false) {
    const shown = this.#shown;
    fill(this.list, ...shown.map((row, i) => this.#tile(row, i)));
    const range = `${this.#first + 1} to ${this.#first + shown.length} of ${count(this.#total, "row")}`;
    say(this.status, shown.length ? range : ifEmpty);
    $(".actions", this.section).hidden = !shown.length;
    this.buttons.back.disabled = !this.#first;
    this.buttons.next.disabled = this.#first + PAGE >= this.#total;
    if (this.section.hidden) return;
    if (!shown.length) return picker.close();
    this.#offer(true);
    if (takesFocus) this.#boxes[this.#cursor].focus();
  }

  #offer(afresh) {
    const targets = this.#targets;
    const target = count(targets.length, this.corrects ? "row" : "ticked row");
    if (!afresh && !picker.isUntouched()) return picker.retarget(target);
    const own = this.corrects && targets.length === 1 ? targets[0].now.label : null;
    const onLabel = (this.onLabel ??= (label) => this.#withTargets((rows) => answer(rows, label)));
    picker.open({ start: this.#source.start ?? own, target, onLabel });
  }

  #tile(row, position) {
    const box = element("input", { type: "checkbox", tabindex: position === this.#cursor ? 0 : -1 });
    box.checked = this.#ticked.has(row);
    box.addEventListener("change", () => {
      if (box.checked) this.#ticked.add(row);
      else this.#ticked.delete(row);
      this.#offer(false);
    });
    box.addEventListener("focus", () => {
      this.#cursor = position;
      this.#boxes.forEach((other) => (other.tabIndex = other === box ? 0 : -1));
      this.#offer(false);
    });
    const { label, isSkipped } = row.now;
    const state = isSkipped ? "skipped" : label === null ? "unlabelled" : labelText(label);
    return element(
      "li",
      { "data-id": row.id },
      element(
        "label",
        {},
        box,
        element("span", { class: "content" }, ...rowContent(row, "small", this.#source.words)),
        this.corrects && element("span", { class: "badge", dir: "auto" }, state, row.isAudit && " (audit)"),
      ),
    );
  }

  get #boxes() {
    return [...this.list.querySelectorAll("input")];
  }

  #move(event) {
    const across = getComputedStyle(this.list).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.#boxes[this.#cursor + step]?.focus();
  }
}

/** The classes as the options of a `select`. */
export function classOptions() {
  const { kind, classes } = session.state.task;
  const sorted = classes.toSorted(new Intl.Collator([], { numeric: true }).compare);
  return kind === "outputs" ? [] : sorted.map((name) => [name, name]);
}
