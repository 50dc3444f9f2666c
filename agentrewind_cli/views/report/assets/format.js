// Numbers and times as people read them. What is unknown is an empty text.

const WHOLE = new Intl.NumberFormat("en");
const CENTS = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

const whole = (number) => (number == null ? "" : WHOLE.format(number));
const compact = (number) => (number == null ? "" : number < 10000 ? whole(Math.round(number)) : COMPACT.format(number));
const countOf = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const joined = (...words) => words.filter(Boolean).join(" · ");

function dollars(amount) {
  if (amount == null) return "";
  if (amount > 0 && amount < 0.0001) return "<$0.0001";
  return `$${amount >= 1 || !amount ? CENTS.format(amount) : amount.toFixed(4)}`;
}

/** A `+` marks a sum that leaves out calls with no known price or tokens. */
function costOf(usage) {
  return usage?.costUsd == null ? "" : dollars(usage.costUsd) + (usage.unpricedCalls || usage.unmeteredCalls ? "+" : "");
}

function tokensOf(usage) {
  const side = (count, name) => count != null && `${compact(count)}${usage.unmeteredCalls ? "+" : ""} ${name}`;
  return [side(usage?.inputTokens, "in"), side(usage?.outputTokens, "out")].filter(Boolean).join(", ");
}

/** views/quantities.py writes durations in the same way. */
function duration(ms) {
  if (ms == null) return "";
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 100e3) return `${(ms / 1e3).toFixed(1)}s`;
  return ms < 6e6 ? `${Math.round(ms / 6e4)}min` : `${(ms / 36e5).toFixed(1)}h`;
}

/** Times are shown in UTC, so that the sender and the reader of a report see the same. */
function moment(time) {
  const date = new Date(time ?? NaN);
  return isNaN(date.getTime()) ? "" : `${date.toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

function laneName(lane) {
  return lane === "0" ? "main" : lane;
}

/** The class that gives a row its colour. */
function toneOf(row) {
  if (row.error) return "failed";
  if (row.kind === "message" && row.name === "user") return "user";
  if (row.kind === "message" && row.name === "assistant") return "model";
  return row.kind === "model" || row.kind === "tool" ? row.kind : "other";
}

function titleOf(row) {
  if (["model", "tool", "message"].includes(row.kind)) return row.name || row.kind;
  return row.kind === "thinking" ? row.kind : `${row.kind} ${row.name}`.trim();
}
