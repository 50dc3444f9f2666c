// The run as a conversation: each message once, in order.

const TOOL_LINES = 8;

const ownParts = (row) => row.parts.filter(([, , style]) => style !== "request");

function isInConversation(row) {
  return row.annotations || row.kind === "tool" || (row.kind !== "draw" && ownParts(row).length > 0);
}

function conversationCard(run, row) {
  const about = joined(row.lane !== "0" && `lane ${row.lane}`, duration(row.ms), costOf(row.usage));
  const isAside = row.kind === "thinking" || (row.kind === "message" && !["user", "assistant"].includes(row.name));
  const parts = () => ownParts(row).map((part) => partOf(part, row.kind === "tool" ? TOOL_LINES : undefined));
  const content = isAside ? folded(textOf(row.gist), parts) : parts();
  return h(`div.card.${toneOf(row)}`, rowHeading(run, row, h("span.muted.grow", about)), content, calloutsOf(row));
}

function conversationView(run) {
  const rows = run.rows.filter(isInConversation);
  const flow = new Flow("Conversation", rows, (row) => conversationCard(run, row), { onSelect: remember });
  const index = indexNear(rows, state.row);
  return { element: flow.element, cursor: flow, start: () => index > 0 && flow.select(index) };
}
