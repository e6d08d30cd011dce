// How a row looks: its images, its texts, and its short cells.

import { element } from "./dom.js";
import { imageAddress } from "./server.js";

const LONG_TEXT = 40;

/** The row's elements. `size` is "large" or "small", and `words` are highlighted. */
export function rowContent(row, size, words = []) {
  const cells = row.cells.filter(([, text]) => text || size === "large");
  const isText = ([, text]) => row.cells.length === 1 || text.length > LONG_TEXT;
  const value = (text) => (text ? marked(size === "small" ? around(text, words) : text, words) : ["(empty)"]);
  const asText = ([name, text]) =>
    element(
      "span",
      { class: "text" },
      row.cells.length > 1 && element("span", { class: "column" }, name, " "),
      element("span", { dir: "auto", class: text ? null : "quiet" }, ...value(text)),
    );
  const short = cells.filter((cell) => !isText(cell));
  return [
    ...row.images.map((column) => picture(row, column, size)),
    ...cells.filter(isText).map(asText),
    short.length > 0 && element("span", { class: "cells" }, ...short.map(asText)),
  ];
}

export function preload(row) {
  for (const column of row.images) new Image().src = imageAddress(row, column, "large");
}

function picture(row, column, size) {
  const image = element("img", { src: imageAddress(row, column, size), alt: `The image ${row.id}` });
  image.onerror = () =>
    image.replaceWith(element("span", { class: "text quiet" }, `The image ${row.id} cannot be shown.`));
  return image;
}

const pattern = (words) =>
  new RegExp(`(${words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`, "i");

/** The part of a long text in which the first of the words is. */
function around(text, words) {
  const start = words.length ? Math.max(0, text.search(pattern(words)) - 80) : 0;
  const end = start + 600;
  return `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
}

function marked(text, words) {
  if (!words.length) return [text];
  return text.split(pattern(words)).map((part, i) => (i % 2 ? element("mark", {}, part) : part));
}
