// The lanes above the list of all steps.

function timelineView(run) {
  const steps = new Steps(run.rows, (row) => lanes?.mark(row));
  const lanes = run.rows.length ? new Lanes(run.rows, (row) => steps.reveal(row)) : null;
  return { element: [lanes?.element, steps.element], cursor: steps.list, lanes, start: () => steps.refresh() };
}
