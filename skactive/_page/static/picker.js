// The answer field and its list of classes, which every view shares.

import { $, count, element, fill, labelText, percent, rounded, say } from "./dom.js";
import { folded, isShortFor, matching, readNumber } from "./matching.js";
import { ask } from "./server.js";
import { notify, session } from "./session.js";

const N_KEYS = 9;
const MOST_LISTED = 200;
const TITLES = { class: "Class", tags: "Tags", number: "Number", outputs: "Values, with ; between" };

export const field = $("#answer");
const [panel, list, hint, confirm] = ["#picker", "#options", "#picker-hint", "#confirm"].map((id) => $(id));

let offer = null; // what `open` was given
let options = []; // as listed: { name, key, chance, isNew, like }
let marked = -1;
let ticked = new Set();
let isTouched = false;

const task = () => session.state.task;
const hasList = () => ["class", "tags"].includes(task().kind);

/**
 * Ask for a label, which goes to `onLabel`. `suggestion` orders the classes, `start` is the label
 * that Enter gives, and `target` says what will get it.
 */
export function open({ suggestion = null, start = null, target = "", onLabel }) {
  offer = { suggestion, start, target, onLabel };
  ticked = new Set(task().kind === "tags" ? start : []);
  field.value = "";
  isTouched = false;
  panel.hidden = false;
  render();
}

export function close() {
  offer = null;
  panel.hidden = true;
}

export const isUntouched = () => !isTouched;

export function retarget(target) {
  offer.target = target;
  renderTitle();
}

/** Act on a key, and return whether it was one of ours. */
export function press(key) {
  if (!offer) return false;
  const keyed = !field.value && options.find((option) => option.key === key);
  if (keyed) choose(keyed);
  else if (key === "Enter") enter();
  else if (key === "Escape" && field.value) clearField();
  else if (document.activeElement !== field || !options.length) return false;
  else if (key === "ArrowDown") mark((marked + 1) % options.length);
  else if (key === "ArrowUp") mark((marked > 0 ? marked : options.length) - 1);
  else if (key === " " && task().kind === "tags" && !field.value && marked >= 0) choose(options[marked]);
  else return false;
  return true;
}

field.addEventListener("input", () => {
  isTouched = true;
  render();
});
confirm.addEventListener("click", () => (hasList() ? giveTags() : enter()));
panel.addEventListener("mousedown", (event) => {
  if (event.target.closest("li, button")) event.preventDefault(); // which keeps the focus
});
list.addEventListener("click", (event) => {
  const item = event.target.closest("li");
  // The second click of a double click would label the next row unseen.
  if (item && (event.detail < 2 || task().kind === "tags")) choose(options[item.value]);
});

function enter() {
  if (!hasList()) giveValues();
  else if (task().kind === "tags" && !field.value.trim()) giveTags();
  else if (marked >= 0) choose(options[marked]);
  else say(hint, options.length ? "Choose a class first." : "No class matches.");
}

const giveTags = () => offer.onLabel(task().classes.filter((tag) => ticked.has(tag)));

function giveValues() {
  const { kind, classes } = task();
  const readClass = (typed) => {
    const name = classes.find((each) => folded(each) === folded(typed));
    if (name === undefined) throw new RangeError(`“${typed.trim()}” is not one of the classes.`);
    return name;
  };
  let values;
  try {
    const typed = kind === "number" ? [field.value] : field.value.split(";");
    values = typed.map(classes.length ? readClass : readNumber);
  } catch (error) {
    return say(hint, error.message);
  }
  offer.onLabel(kind === "number" ? values[0] : values);
}

async function choose(option) {
  const asked = offer;
  const name = option.isNew ? await addClass(option) : option.name;
  if (name === null || offer?.onLabel !== asked.onLabel) return;
  if (task().kind === "class") return offer.onLabel(name);
  if (!ticked.delete(name)) ticked.add(name);
  isTouched = true;
  const stay = field.value ? -1 : marked;
  clearField();
  mark(stay);
}

/** The new class as the campaign spells it, or null. */
async function addClass({ name, like }) {
  const dialog = $("#question");
  const isTag = task().kind === "tags";
  const caution = isTag ? " The rows that you have labelled so far will not have it." : "";
  const twin = like ? ` There is already “${like}”.` : "";
  say($("#question-text"), `Add “${name}” as a new ${isTag ? "tag" : "class"}?${twin}${caution}`);
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (dialog.returnValue !== "yes") return null;
  panel.inert = true;
  try {
    const reply = await ask("classes", { name });
    task().classes = reply.classes;
    return reply.name;
  } catch (error) {
    notify(`“${name}” was not added. ${error.message}`);
    return null;
  } finally {
    panel.inert = false;
    field.focus();
  }
}

function clearField() {
  field.value = "";
  render();
}

/** Few classes keep their places and keys. Of many, the likeliest come first and get the keys. */
function listed() {
  const { classes, isFixed } = task();
  const chances = new Map(offer.suggestion?.likeliest);
  const starts = [offer.start ?? []].flat();
  const first = [...new Set([...starts, ...chances.keys()])].filter((x) => classes.includes(x));
  const rest = classes.filter((name) => !first.includes(name));
  const ordered = [...first, ...rest.sort(new Intl.Collator([], { numeric: true }).compare)];
  const guessed = [...chances.keys()].filter((name) => !classes.includes(name)); // by a column of guesses
  const option = (name, key) => ({ name, key, chance: chances.get(name), isNew: guessed.includes(name) });
  const unkeyed = (names) => names.slice(0, MOST_LISTED).map((name) => option(name));
  const typed = field.value.trim();
  if (typed) {
    const found = unkeyed(matching([...ordered, ...guessed], typed));
    if (isFixed || found.some(({ name }) => folded(name) === folded(typed))) return found;
    const add = { name: typed, isNew: true, like: found[0]?.name };
    return found.length && isShortFor(typed, add.like, classes.length > N_KEYS) ? [...found, add] : [add, ...found];
  }
  if (classes.every((name) => /^\d$/.test(name))) {
    return [...classes.toSorted().map((name) => option(name, name)), ...unkeyed(guessed)];
  }
  // Where the names are codes, a digit must type, or “12” would give the first two classes.
  const hasKeys = 2 * classes.filter((name) => /^[-+]?\d/.test(name)).length <= classes.length;
  const [names, nKeys] = classes.length > N_KEYS ? [ordered, first.length] : [classes, N_KEYS];
  const keyAt = (i) => (hasKeys && i < Math.min(nKeys, N_KEYS) ? String(i + 1) : undefined);
  return [...names.slice(0, MOST_LISTED).map((name, i) => option(name, keyAt(i))), ...unkeyed(guessed)];
}

function render() {
  const { kind, classes, isFixed } = task();
  options = hasList() ? listed() : [];
  renderTitle();
  fill(list, ...options.map(item));
  list.hidden = !options.length;
  list.scrollTop = 0;
  field.role = hasList() ? "combobox" : null;
  field.ariaExpanded = hasList() ? String(!list.hidden) : null;
  field.inputMode = kind === "number" ? "decimal" : "text";
  if (hasList()) field.setAttribute("aria-controls", "options");
  const what = kind === "tags" ? "tag" : "class";
  const orAdd = classes.length ? `Find${isFixed ? "" : " or add"} a ${what}` : "Name the first class";
  field.placeholder = hasList() ? orAdd : "";
  confirm.hidden = kind === "class";
  const tags = ticked.size ? `Save ${count(ticked.size, "tag")}: ${[...ticked].join("; ")}` : "Save with no tags";
  fill(confirm, kind === "tags" ? tags : "Save", " ", element("kbd", {}, "Enter"));
  say(hint, hintText());
  const start = options.findIndex((option) => kind === "class" && option.name === offer.start);
  mark(field.value.trim() && options.length ? 0 : start);
}

function renderTitle() {
  say($("#picker-title"), `${TITLES[task().kind]}${offer.target && ` for ${offer.target}`}`);
}

function hintText() {
  const label = offer.suggestion?.label;
  if (task().kind === "tags" && offer.start?.length) return "Some are ticked already. A second press unticks a tag.";
  if (hasList() || label == null) return "";
  const short = task().classes.length ? label : [label].flat().map(rounded);
  return `The model expects ${labelText(short)}.`;
}

function item({ name, key, chance, isNew }, position) {
  const isTag = task().kind === "tags" && !isNew;
  return element(
    "li",
    {
      id: `option-${position}`,
      value: position,
      role: "option",
      class: isNew ? "new" : null,
      "aria-checked": isTag ? ticked.has(name) : null,
      "aria-keyshortcuts": key,
    },
    element(key ? "kbd" : "span", { class: "key", "aria-hidden": true }, key),
    element("span", { class: "name", dir: "auto" }, ...(isNew ? [`Add “${name}”…`] : breakable(name))),
    chance != null && element("span", { class: "chance" }, chance < 0.005 ? "<1%" : percent(Math.min(chance, 0.99))),
  );
}

const breakable = (name) => name.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]);

function mark(position) {
  marked = position;
  [...list.children].forEach((each, i) => (each.ariaSelected = String(i === position)));
  if (position < 0) return field.removeAttribute("aria-activedescendant");
  const item = list.children[position];
  field.setAttribute("aria-activedescendant", item.id);
  if (position) item.scrollIntoView({ block: "nearest" });
}
