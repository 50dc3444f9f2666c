// Which view is shown. The URL holds the view, the run and the step, so they survive a reload and can be shared.

const having = (passes) => (run) => run?.rows.some(passes);
const hasUsage = (row) => isPaid(row) && (inputOf(row) ?? outputOf(row) ?? priceOf(row)) != null;
/** `make` returns an `element`, and perhaps a `cursor` (a List or a Flow) for the keys and a `start` to call next. */
const VIEWS = {
  timeline: { label: "Timeline", make: timelineView, offered: (run) => run },
  conversation: { label: "Conversation", make: conversationView, offered: having(isInConversation) },
  tools: { label: "Tools", make: toolsView, offered: having(FILTERS["Tool calls"]) },
  usage: { label: "Tokens and cost", make: usageView, offered: having(hasUsage) },
  rollback: { label: "Rollback", make: rollbackView, offered: having((row) => row.rollback) },
  annotations: { label: "Annotations", make: annotationsView, offered: having(FILTERS.Annotated) },
  compare: { label: "Side by side", make: compareView, offered: () => report.comparisons.length, spansRuns: true },
  search: { label: "Search", make: searchView, offered: () => report.searches.length, spansRuns: true },
};
const URL_PAUSE_MS = 200;
const state = { view: report.view, run: report.runs[0], row: null, comparison: 0, search: 0, shown: null };

function offeredViews() {
  return Object.keys(VIEWS).filter((name) => VIEWS[name].offered(state.run));
}

function go(changes) {
  if (changes.run && changes.run !== state.run) state.row = changes.run.byStep.get(state.row?.step);
  Object.assign(state, changes);
  const offered = offeredViews();
  if (!offered.includes(state.view)) state.view = offered[0];
  const usedPicker = document.activeElement.closest("select")?.getAttribute("aria-label");
  const tab = (view, index) =>
    button([h("kbd", { "aria-hidden": true }, index + 1), VIEWS[view].label], () => go({ view }), {
      "aria-current": view === state.view ? "page" : null,
    });
  fill(document.getElementById("header"), headerOf(state.run, !VIEWS[state.view].spansRuns));
  fill(document.getElementById("tabs"), offered.map(tab))
    .querySelector("[aria-current]")
    .scrollIntoView({ block: "nearest" });
  state.shown = VIEWS[state.view].make(state.run);
  const main = fill(document.getElementById("view"), state.shown.element);
  // The header was just rebuilt. A user who moves through a picker with the arrow keys must keep the focus on it.
  const pickers = [...document.querySelectorAll("select")];
  const pickerAgain = pickers.find((each) => each.getAttribute("aria-label") === usedPicker);
  (pickerAgain ?? main.querySelector("[tabindex='0']")).focus({ preventScroll: true });
  state.shown.start?.();
  remember(state.row);
}

/** The URL is updated after a pause, because browsers refuse changes that come as fast as a held key repeats. */
function remember(row) {
  state.row = row;
  clearTimeout(state.urlTimer);
  state.urlTimer = setTimeout(() => {
    const params = { view: state.view, run: report.runs.indexOf(state.run), ...(row && { step: row.step }) };
    if (window === window.top) history.replaceState(null, "", `#${new URLSearchParams(params)}`);
  }, URL_PAUSE_MS);
}

function followUrl() {
  const params = new URLSearchParams(location.hash.slice(1));
  const run = report.runs[parseInt(params.get("run"))] ?? state.run;
  go({ view: params.get("view") ?? state.view, run, row: run?.byStep.get(parseInt(params.get("step"))) });
}

const darkness = matchMedia("(prefers-color-scheme: dark)");

function followTheme() {
  document.documentElement.dataset.theme = darkness.matches ? "dark" : "light";
  state.shown?.lanes?.paint();
}

report.runs.forEach(indexRun);
darkness.addEventListener("change", followTheme);
addEventListener("hashchange", followUrl);
addEventListener("keydown", onKey);
followTheme();
followUrl();
