// Two short views: how to undo what the run did, and what people have noted on it.

function stepCards(run, label, rows, lead) {
  const gist = (row) => h("pre.prose.muted", textOf(row.gist));
  const card = (row) => h(`div.card.${toneOf(row)}`, rowHeading(run, row, h("span.grow")), gist(row), calloutsOf(row));
  const flow = new Flow(label, rows, card, { lead, onSelect: remember });
  return { element: flow.element, cursor: flow };
}

function rollbackView(run) {
  const command = h("code", "agentrewind rollback");
  const lead = h("p.muted", "Newest first, which is the order to undo them in. ", command, " previews the whole undo.");
  return stepCards(run, "Rollback hints", run.rows.filter((row) => row.rollback).reverse(), lead);
}

function annotationsView(run) {
  return stepCards(run, "Annotations", run.rows.filter(FILTERS.Annotated));
}
