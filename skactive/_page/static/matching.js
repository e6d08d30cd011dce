// Reading what is typed into the answer field: part of a class's name, or numbers.

/** The same for spellings that differ only in case, accents, or what is between the words. */
export function folded(text) {
  const bare = text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "");
  return bare.toLowerCase().replace(/[\s_]+|(?<=\p{L})[-/](?=\p{L})/gu, " ").trim();
}

/** The names that match, the best first, and among equals in the order given. */
export function matching(names, typed) {
  const query = folded(typed);
  const words = query.split(" ");
  const tests = [
    (_, name) => name === typed.trim(),
    (text) => text === query,
    (text) => text.startsWith(query),
    (text) => beginsWords(query, text),
    (text) => words.every((word) => text.includes(word)),
    (text) => query.length > 3 && slips(query, text) === 1,
    (text) => query.length > 5 && slips(query, text) === 2,
  ];
  return names
    .map((name) => [name, folded(name)])
    .map(([name, text]) => [name, tests.findIndex((test) => test(text, name))])
    .filter(([, rank]) => rank >= 0)
    .sort((a, b) => a[1] - b[1])
    .map(([name]) => name);
}

/**
 * Whether Enter may take `typed` for this name with no question. Otherwise it may be a new class, as
 * “agrees” is beside “disagrees”. A later word counts `amongMany`, where typing is a search.
 */
export function isShortFor(typed, name, amongMany) {
  const [query, text] = [folded(typed), folded(name)];
  return text.startsWith(query) || (amongMany && beginsWords(query, text) && !/^(no|non|not) /.test(text));
}

const beginsWords = (query, text) => query.split(" ").every((word) => ` ${text}`.includes(` ${word}`));

/** The fewest edits that turn `query` into a beginning of `text`. */
function slips(query, text) {
  let above = Array.from({ length: text.length + 1 }, (_, j) => j);
  for (let i = 0; i < query.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < text.length; j++) {
      row.push(Math.min(row[j] + 1, above[j + 1] + 1, above[j] + (query[i] !== text[j])));
    }
    above = row;
  }
  return Math.min(...above);
}

/** A number with either decimal mark, as plain text. Throws an error that says what to type. */
export function readNumber(typed) {
  const text = typed.trim().replace("\u2212", "-");
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    const [whole, point] = [text.replace(",", ""), text.replace(",", ".")];
    throw new RangeError(`“${text}” is ambiguous. Type ${whole} or ${point}.`);
  }
  const plain = text.replace(",", ".");
  if (!/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(plain) || !Number.isFinite(Number(plain))) {
    throw new RangeError(text ? `“${text}” is not a number.` : "Type a number, then Enter.");
  }
  return plain;
}
