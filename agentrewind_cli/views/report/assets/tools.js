// Each tool in numbers, above its calls.

function toolsView(run) {
  const calls = run.rows.filter((row) => row.kind === "tool");
  const steps = new Steps(calls);
  const tools = [...grouped(calls, (row) => row.name)].sort((a, b) => b[1].length - a[1].length);
  const toggles = tools.map(([name]) => {
    const toggle = link(name || "(no name)", () => {
      const isOn = toggle.getAttribute("aria-pressed") !== "true";
      for (const each of toggles) each.setAttribute("aria-pressed", isOn && each === toggle);
      steps.passesTool = (row) => !isOn || row.name === name;
      steps.refresh();
    });
    toggle.setAttribute("aria-pressed", false);
    return toggle;
  });
  const line = ([, rows], index) => {
    const counts = [() => true, FILTERS.Failed, FILTERS.Destructive].map((test) => whole(rows.filter(test).length));
    const isTimed = rows.some((row) => row.ms != null);
    const times = [sum, greatest].map((over) => (isTimed ? duration(over(rows, (row) => row.ms)) : "–"));
    return [toggles[index], ...counts, ...times];
  };
  const columns = ["Tool", "Calls", "Failed", "Destructive", "Total time", "Longest"];
  const totals = h("section.totals", table("Choose a tool to see only its calls", columns, tools.map(line)));
  return { element: [totals, steps.element], cursor: steps.list, start: () => steps.refresh() };
}
