// Two runs side by side, from their first difference.

const FIELDS = {
  toolCalls: "Tool calls",
  args: "Arguments",
  text: "Text",
  system: "System prompt",
  name: "Name",
  input: "Input",
  result: "Result",
  settings: "Settings",
  error: "Error",
};
const EDIT_TAGS = ["del", "ins"];
const KEPT_AROUND = 160;

/** One side of a field's edits. `which` is 0 for the left side and 1 for the right. */
function editedText([field, pieces], which, isRepeat) {
  const draw = (piece) => {
    const text = textOf(piece[which]);
    if (piece[0] !== piece[1]) return h(EDIT_TAGS[which], text);
    if (text.length < 3 * KEPT_AROUND) return text;
    const expand = () => fill(gap, text.slice(KEPT_AROUND, -KEPT_AROUND));
    const gap = h("span", link(` … ${countOf(text.length - 2 * KEPT_AROUND, "equal character")} … `, expand));
    return [text.slice(0, KEPT_AROUND), gap, text.slice(-KEPT_AROUND)];
  };
  const own = pieces.filter((piece) => piece[which]);
  const block = () => h("pre.code", own.length ? own.map(draw) : h("i.muted", "none"));
  const label = FIELDS[field] ?? field;
  return isRepeat ? folded(`${label}: differs as before`, block) : labelled(label, block());
}

function pairCard(comparison, pair, firstUses) {
  const side = (run, step, which) => {
    if (step == null) return h("div.card.absent", h("span.muted", `Not in ${run.id}`));
    const row = run.byStep.get(step);
    const change = pair.a == null || pair.b == null ? "only here" : pair.change;
    const note = [badge(change ?? "same", change ? "warning" : "plain"), h("span.muted.grow", h("span.side", run.id))];
    const edits = pair.edits?.map((index) => editedText(comparison.edits[index], which, firstUses.get(index) !== pair));
    const content = edits ?? (row && h("pre.prose", textOf(row.gist)));
    const heading = row ? rowHeading(run, row, note) : h("div.heading", `Step ${step}`, note);
    return h(`div.card.${row ? toneOf(row) : "other"}`, heading, content, pair.summary && h("p.muted", pair.summary));
  };
  return h("div.sides", side(report.runs[comparison.a], pair.a, 0), side(report.runs[comparison.b], pair.b, 1));
}

function summaryOf({ shared, pairs }) {
  if (!pairs.length) return `The two runs are the same, in all ${countOf(shared, "step")}.`;
  const changes = countOf(pairs.filter((pair) => pair.change).length, "difference");
  const where = shared
    ? `share ${countOf(shared, "step")}, then differ at step ${pairs[0].a ?? pairs[0].b}`
    : "differ from their first step";
  return `The runs ${where}: ${changes}.`;
}

function compareView() {
  const { comparisons, runs } = report;
  const comparison = comparisons[state.comparison];
  const names = comparisons.map(({ a, b }) => `${runs[a].id} and ${runs[b].id}`);
  const choice =
    names.length > 1 && picker("Runs to compare", names, state.comparison, (index) => go({ comparison: index }));
  const totals = [comparison.a, comparison.b].map((index) => h("div", h("h2", runs[index].id), totalsOf(runs[index])));
  const lead = [h("div.controls", h("strong.grow", summaryOf(comparison)), choice), h("div.sides.titles", totals)];
  const firstUses = new Map(comparison.pairs.flatMap((pair) => (pair.edits ?? []).map((at) => [at, pair])).reverse());
  const flow = new Flow("Side by side", comparison.pairs, (pair) => pairCard(comparison, pair, firstUses), { lead });
  flow.element.classList.add("wide");
  return { element: flow.element, cursor: flow };
}
