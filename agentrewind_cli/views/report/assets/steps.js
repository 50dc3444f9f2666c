// A list of rows with a filter, beside the selected row in full. The timeline view shows it under the lanes.

const FILTERS = {
  "All steps": () => true,
  "Model calls": (row) => row.kind === "model",
  "Tool calls": (row) => row.kind === "tool",
  Messages: (row) => row.kind === "message",
  Failed: (row) => row.error,
  Destructive: (row) => row.destructive,
  Annotated: (row) => row.annotations,
};
const TYPING_PAUSE_MS = 120;

class Steps {
  constructor(rows, onSelect = (_row) => {}) {
    this.rows = rows;
    this.passesKind = (_row) => true;
    this.passesTool = (_row) => true;
    this.longest = greatest(rows, (row) => row.ms);
    this.hasLanes = rows.some((row) => row.lane !== rows[0].lane);
    const detail = h("section.detail", { tabindex: 0, "aria-label": "The selected step" });
    const select = (row) => {
      fill(detail, row ? detailOf(row) : h("p.muted", "No step to show.")).scrollTop = 0;
      if (row) remember(row);
      onSelect(row);
    };
    this.list = new List("Steps", (row) => this.line(row), select);
    this.count = h("span.muted", { "aria-live": "polite" });
    this.element = h("div.steps", h("section.master", this.controls(), this.list.element), detail);
  }

  controls() {
    const oninput = () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => this.refresh(), TYPING_PAUSE_MS);
    };
    const onkeydown = (event) => ["Enter", "Escape", "ArrowDown"].includes(event.key) && this.list.element.focus();
    const field = { type: "search", placeholder: "Find text  /", "aria-label": "Find text" };
    this.words = h("input", { ...field, oninput, onkeydown });
    const names = Object.keys(FILTERS).filter((name, index) => !index || this.rows.some(FILTERS[name]));
    this.kinds = picker("Show", names, 0, (index) => {
      this.passesKind = FILTERS[names[index]];
      this.refresh();
    });
    return h("div.controls", this.words, this.kinds, this.count);
  }

  /** Selects `row`, or the first after it that passes the filters. */
  refresh(row = state.row) {
    const holds = this.words.value ? holding(this.words.value) : () => true;
    const shown = this.rows.filter((each) => this.passesTool(each) && this.passesKind(each) && holds(each));
    fill(this.count, shown.length < this.rows.length && `${whole(shown.length)} of ${whole(this.rows.length)}`);
    this.list.show(shown, indexNear(shown, row));
  }

  reveal(row) {
    if (!this.list.items.includes(row)) {
      this.words.value = "";
      this.kinds.selectedIndex = 0;
      this.passesKind = () => true;
    }
    this.refresh(row);
  }

  line(row) {
    return [
      h(row.sharesStep ? "span.number.shared" : "span.number", String(row.step)),
      this.hasLanes && h("span.lane", { title: `Lane ${laneName(row.lane)}` }, laneName(row.lane)),
      h(`span.name.${toneOf(row)}`, titleOf(row)),
      h("span.gist", textOf(row.gist)),
      row.annotations && badge("annotated", "user"),
      flagsOf(row),
      this.longest && h(`span.took.${toneOf(row)}`, duration(row.ms), row.ms != null && meter(row.ms / this.longest)),
    ];
  }
}

function indexNear(rows, row) {
  if (!row) return 0;
  return rows.includes(row) ? rows.indexOf(row) : rows.findIndex((each) => each.step >= row.step);
}

function timelineView(run) {
  const steps = new Steps(run.rows, (row) => lanes?.mark(row));
  const lanes = run.rows.length ? new Lanes(run.rows, (row) => steps.reveal(row)) : null;
  return { element: [lanes?.element, steps.element], cursor: steps.list, lanes, start: () => steps.refresh() };
}
