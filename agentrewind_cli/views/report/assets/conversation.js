// The run as it would be read: each message once, in order.

const TOOL_LINES = 8;

function isSaid(row) {
  return (
    row.annotations ||
    (row.kind !== "draw" && row.parts.some(([, , style]) => style !== "request")) ||
    row.kind === "tool"
  );
}

function conversationCard(run, row) {
  const about = h(
    "span.muted.grow",
    joined(row.lane !== "0" && `lane ${row.lane}`, duration(row.ms), costOf(row.usage)),
  );
  const isAside = row.kind === "thinking" || (row.kind === "message" && !["user", "assistant"].includes(row.name));
  const parts = () =>
    row.parts
      .filter(([, , style]) => style !== "request")
      .map((part) => partOf(part, row.kind === "tool" ? TOOL_LINES : undefined));
  const content = isAside ? folded(textOf(row.gist), parts) : parts();
  return h(`div.card.${toneOf(row)}`, rowHeading(run, row, about), content, calloutsOf(row));
}

function conversationView(run) {
  const rows = run.rows.filter(isSaid);
  const flow = new Flow("Conversation", rows, (row) => conversationCard(run, row), { onSelect: remember });
  const place = placeNear(rows, state.row);
  return { element: flow.element, cursor: flow, start: () => place > 0 && flow.select(place) };
}
