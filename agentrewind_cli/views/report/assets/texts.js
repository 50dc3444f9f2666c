// The report's data. texts.py writes each text as a string, or as strings and ranges of an earlier text.

const report = JSON.parse(document.getElementById("data").textContent);

function textOf(number) {
  const pieces = [];
  /** @type {(string | number[])[]} */
  const pending = [[number, 0, Infinity]];
  // A text can copy from a text that copies from another, through the whole session. That is too deep for recursion.
  while (pending.length) {
    const next = pending.pop();
    if (typeof next === "string") pieces.push(next);
    else for (const part of partsBetween(next[0], next[1], next[2]).reverse()) pending.push(part);
  }
  return pieces.join("");
}

function partsBetween(number, start, end) {
  const stored = report.texts[number];
  if (typeof stored === "string") return [stored.slice(start, end)];
  const found = [];
  let offset = 0;
  for (const part of stored) {
    const isCopy = typeof part !== "string";
    const length = isCopy ? part[2] - part[1] : part.length;
    const [from, to] = [Math.max(start - offset, 0), Math.min(end - offset, length)];
    if (from < to) found.push(isCopy ? [part[0], part[1] + from, part[1] + to] : part.slice(from, to));
    offset += length;
  }
  return found;
}

/** A test of whether a row holds these words, in any letter case. */
function holding(words) {
  const wanted = words.toLowerCase();
  const has = (text = "") => text.toLowerCase().includes(wanted);
  const known = new Map();
  const textHas = (number) => known.get(number) ?? known.set(number, has(textOf(number))).get(number);
  return (row) =>
    has(row.name) ||
    has(row.site) ||
    textHas(row.gist) ||
    row.annotations?.some((each) => has(each.text)) ||
    row.parts.some(([, number, style]) => (style !== "request" || row.kind !== "model") && textHas(number));
}

/** Gives each run its rows by step, and each row its annotations. */
function indexRun(run) {
  run.byStep = new Map();
  for (const row of run.rows) {
    row.lane ??= "0";
    if (!row.sharesStep || !run.byStep.has(row.step)) run.byStep.set(row.step, row);
  }
  for (const annotation of run.annotations) {
    const row = run.byStep.get(annotation.step);
    if (row) (row.annotations ??= []).push(annotation);
  }
}
