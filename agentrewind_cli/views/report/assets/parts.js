// The content of one row, as the detail pane and the conversation show it.

const CLIP = { characters: 2400, lines: 24, unfolded: 300 };
const COLOURED_LINES = 5000;

/** Long text is cut short, with a button for the rest. */
function textBlock(text, style = "code", lines = CLIP.lines) {
  const start = text.slice(0, CLIP.characters).split("\n", lines).join("\n");
  const content = (shown) => (style === "diff" ? diffLines(shown) : shown);
  const isWhole = text.length - start.length < 80;
  const block = h(`pre.${style}`, { tabindex: -1 }, content(isWhole ? text.trimEnd() : `${start} …`));
  if (isWhole) return block;
  const more = link(`Show all ${countOf(text.length, "character")}`, () => {
    fill(block, content(text)).focus({ preventScroll: true });
    more.remove();
  });
  return [block, more];
}

function diffLines(text) {
  const lines = text.split("\n");
  const tags = { "+": "ins", "-": "del", "@": "span.muted" };
  return lines.length > COLOURED_LINES ? text : lines.map((line) => h(tags[line[0]] ?? "span", line || " "));
}

/** A folded block. `content` is called when the block is first opened. */
function folded(label, content) {
  const details = h("details", h("summary", label));
  details.addEventListener("toggle", () => details.append(h("div", content())), { once: true });
  return details;
}

function partOf([label, number, style], lines) {
  const text = textOf(number);
  const block = () => textBlock(text, { thought: "prose", request: "code" }[style] ?? style, lines);
  const isFolded = style === "thought" || (style === "request" && text.length > CLIP.unfolded);
  return isFolded ? folded(label, block) : labelled(label, block());
}

function flagsOf(row) {
  return [row.error && badge("failed", "failed"), row.destructive && badge(row.destructive.join(", "), "warning")];
}

/** In a hint, commands are between backticks. */
function hintBlock(row) {
  const hint = textOf(row.rollback);
  const pieces = hint.split("`");
  const words = pieces.length % 2 ? pieces.map((piece, index) => (index % 2 ? h("code", piece) : piece)) : hint;
  const copyLink = link("Copy", () => copy(hint));
  return h("div.callout.warning", h("div.label", "Rollback hint", copyLink), h("p", words));
}

function annotationBlock({ text, author, severity, tags = [] }) {
  return h("div.callout.user", h("div.label", joined("Annotation", author, severity, tags.join(", "))), h("p", text));
}

function calloutsOf(row) {
  return [row.annotations?.map(annotationBlock), row.rollback && hintBlock(row)];
}

function stepLink(run, row) {
  return link(`Step ${row.step}`, () => go({ view: "timeline", run, row }));
}

function rowHeading(run, row, ...more) {
  return h("div.heading", h(`strong.name.${toneOf(row)}`, titleOf(row)), flagsOf(row), more, stepLink(run, row));
}

function detailOf(row) {
  const about = facts({
    Began: moment(row.time),
    Took: duration(row.ms),
    Turn: row.turn,
    Lane: row.lane !== "0" && row.lane,
    Site: row.site,
    Sent: row.messages && countOf(row.messages, "message"),
    Tokens: tokensOf(row.usage),
    Cached: row.usage?.cacheReadTokens && whole(row.usage.cacheReadTokens),
    Cost: costOf(row.usage),
  });
  const name = h(`span.name.${toneOf(row)}`, titleOf(row));
  const marks = row.marks?.map((mark) => badge(mark));
  const heading = h("h2.heading", `Step ${row.step}`, name, flagsOf(row), marks);
  return [heading, about, calloutsOf(row), row.parts.map((part) => partOf(part))];
}
