// Tokens and cost of the live calls, one by one.

const MOST_BARS = 120;
const LARGEST_SHOWN = 5;

const isPaid = (row) => row.paid && row.usage;
const inputOf = (row) => row.usage.inputTokens;
const outputOf = (row) => row.usage.outputTokens;
const cachedOf = (row) => row.usage.cacheReadTokens;
const priceOf = (row) => row.usage.costUsd;

/** A bar is `{rows, value, part}`, where `part` is the share of the value that is drawn faint. */
function barChart(run, title, tone, bars, format, note) {
  const top = greatest(bars, (bar) => bar.value);
  if (!top) return null;
  const draw = ({ rows, value, part = 0 }) => {
    const steps = rows.length > 1 ? `Steps ${rows[0].step} to ${rows.at(-1).step}` : `Step ${rows[0].step}`;
    const faint = h("div.faint", { style: { height: `${(100 * Math.min(part, value)) / (value || 1)}%` } });
    const column = h("div.column", { style: { height: `${(100 * value) / top}%` } }, faint);
    const onclick = () => go({ view: "timeline", run, row: rows[0] });
    return h("div.bar", { title: `${steps}: ${format(value)}`, onclick }, column);
  };
  const scale = h("div.scale", elements("span", [top, top / 2, 0].map(format)));
  const [first, last] = [bars[0].rows[0], bars.at(-1).rows.at(-1)];
  const ends = h("div.ends", elements("span", [`step ${first.step}`, `step ${last.step}`]));
  const attributes = { role: "img", "aria-label": `${title}, up to ${format(top)}. The tables below have the totals.` };
  const plot = h("div.plot", attributes, scale, h("div.bars", bars.map(draw)), ends);
  return h(`figure.${tone}`, h("figcaption", h("strong", title), " ", h("span.muted", note)), plot);
}

function usageCharts(run, calls) {
  const size = Math.ceil(calls.length / MOST_BARS);
  const groups = [];
  for (let first = 0; first < calls.length; first += size) groups.push(calls.slice(first, first + size));
  const means = (value, part = () => 0) =>
    groups.map((rows) => ({ rows, value: sum(rows, value) / rows.length, part: sum(rows, part) / rows.length }));
  let spent = 0;
  const running = groups.map((rows) => ({ rows, value: (spent += sum(rows, priceOf)) }));
  const averaged = size > 1 && `a bar is the mean of ${size} calls`;
  const cached = calls.some(cachedOf) && "the faint part was cached";
  return [
    barChart(run, "Input tokens per call", "model", means(inputOf, cachedOf), compact, joined(cached, averaged)),
    barChart(run, "Output tokens per call", "tool", means(outputOf), compact, averaged),
    barChart(run, "Cost per call", "warning", means(priceOf), dollars, averaged),
    barChart(run, "Cost so far", "warning", running, dollars),
  ];
}

function usageCells(rows) {
  const unmetered = sum(rows, (row) => row.usage.unmeteredCalls);
  const unpriced = sum(rows, (row) => row.usage.unpricedCalls);
  const total = (measure, format, lacking = unmetered) =>
    rows.some((row) => measure(row) != null) ? format(sum(rows, measure)) + (lacking ? "+" : "") : "–";
  const cost = total(priceOf, dollars, unmetered + unpriced);
  return [total(inputOf, whole), total(cachedOf, whole), total(outputOf, whole), cost];
}

function usageView(run) {
  const calls = run.rows.filter(isPaid);
  const columns = ["Input", "Cached input", "Output", "Cost"];
  const models = [...grouped(calls, (row) => row.name)];
  const weight = calls.some(priceOf) ? (row) => priceOf(row) ?? 0 : (row) => (inputOf(row) ?? 0) + (outputOf(row) ?? 0);
  const largest = [...calls].sort((a, b) => weight(b) - weight(a)).slice(0, LARGEST_SHOWN);
  const { unpricedCalls: unpriced, unmeteredCalls: unmetered } = run.summary.usage;
  const modelRows = models.map(([name, rows]) => [name || "unknown", whole(rows.length), ...usageCells(rows)]);
  const callRows = largest.map((row) => [stepLink(run, row), ...usageCells([row])]);
  const byModel = table("By model", ["Model", "Calls", ...columns], modelRows);
  const content = [
    h("div.charts", usageCharts(run, calls)),
    h("div.charts", byModel, table("The largest calls", ["Call", ...columns], callRows)),
    h(
      "p.muted",
      "The cost is the one that the source states, or else it is calculated from list prices.",
      unpriced && ` No price is known for ${countOf(unpriced, "call")}.`,
      unmetered && ` There is no full token count for ${countOf(unmetered, "call")}.`,
      run.facts["Forked from"] && " What this fork replayed is left out.",
    ),
  ];
  return { element: h("div.page", { tabindex: 0, role: "region", "aria-label": "Tokens and cost" }, content) };
}
