// The top of the page: which run this is, in a few numbers.

function totalsOf({ summary: { counts, usage }, steps }) {
  return facts({
    Steps: whole(steps),
    "Model calls": whole(counts.modelCalls),
    "Tool calls": whole(counts.toolCalls),
    Failed: counts.errors && whole(counts.errors),
    Tokens: tokensOf(usage),
    Cost: costOf(usage),
  });
}

function showDialog(title, ...content) {
  const close = button("Close", () => dialog.close());
  const attributes = { "aria-label": title, onclose: () => dialog.remove() };
  const dialog = h("dialog", attributes, h("div.heading", h("h2.grow", title), close), content);
  document.body.append(dialog);
  dialog.showModal();
}

function showAbout(run) {
  const about = { Session: run.id, Title: run.title, Began: moment(run.createdAt), ...run.facts };
  const output = run.output && labelled("The program's output", textBlock(textOf(run.output)));
  const maker = h("p.muted", `Written by agentrewind ${report.version}. [redacted:N] stands where a secret was.`);
  showDialog("About this run", facts(about), output, maker);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  state.shown?.lanes?.paint();
}

function headerOf(run, isAboutRun) {
  const ids = report.runs.map((each) => each.id);
  const choose = (index) => go({ run: report.runs[index] });
  const name = isAboutRun ? run.title || run.id : VIEWS[state.view].label;
  const tools = h(
    "div.controls",
    isAboutRun && ids.length > 1 && picker("Run", ids, report.runs.indexOf(run), choose),
    isAboutRun && button("About", () => showAbout(run)),
    button("Theme", switchTheme),
    button("Keys", showKeys),
  );
  const top = h("div.top", h("span.brand", "agentrewind"), h("h1", { title: name }, name), tools);
  if (!isAboutRun) return top;
  const leftOut = run.firstStep && `before step ${run.firstStep}, as in the original`;
  const { Source, Exit } = run.facts;
  const origin = facts({ Source, "Forked from": run.facts["Forked from"], "Not shown": leftOut, Exit });
  return [top, h("div.numbers", totalsOf(run), origin)];
}
