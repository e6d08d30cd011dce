// Building the page's elements. Whatever users wrote goes in as text, never as markup.

export const $ = (selector, parent = document) => parent.querySelector(selector);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) made.setAttribute(name, value);
  }
  fill(made, ...children);
  return made;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.filter(Boolean));
}

/** Show a text, or hide the element if there is none. The same text is not read aloud again. */
export function say(target, text, shown = target) {
  if (target.textContent !== (text || "")) target.textContent = text || "";
  shown.hidden = !text;
}

export function setOptions(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
export const rounded = (number) => String(Number(Number(number).toPrecision(4)));
export const labelText = (label) => (Array.isArray(label) ? label.join("; ") || "no tags" : label);
export const newUid = () => crypto.randomUUID();
