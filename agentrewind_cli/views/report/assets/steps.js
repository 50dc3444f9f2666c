// A list of rows with a filter, beside the selected row in full.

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
  constructor(rows, onSelect = () => {}) {
    Object.assign(this, { rows, kind: () => true, scope: () => true });
    this.longest = greatest(rows, (row) => row.ms);
    this.hasLanes = rows.some((row) => row.lane !== rows[0].lane);
    const detail = h("section.detail", { tabindex: 0, "aria-label": "The selected step" });
    this.list = new List(
      "Steps",
      (row) => this.line(row),
      (row) => {
        fill(detail, row ? detailOf(row) : h("p.muted", "No step to show.")).scrollTop = 0;
        if (row) remember(row);
        onSelect(row);
      },
    );
    this.count = h("span.muted", { "aria-live": "polite" });
    this.element = h("div.steps", h("section.master", this.controls(), this.list.element), detail);
  }

  controls() {
    const oninput = () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => this.refresh(), TYPING_PAUSE_MS);
    };
    const onkeydown = (event) => ["Enter", "Escape", "ArrowDown"].includes(event.key) && this.list.element.focus();
    this.words = h("input", {
      type: "search",
      placeholder: "Find text  /",
      "aria-label": "Find text",
      oninput,
      onkeydown,
    });
    const names = Object.keys(FILTERS).filter((name, place) => !place || this.rows.some(FILTERS[name]));
    this.kinds = picker("Show", names, 0, (place) => {
      this.kind = FILTERS[names[place]];
      this.refresh();
    });
    return h("div.controls", this.words, this.kinds, this.count);
  }

  /** Selects `row`, or the first after it that passes the filters. */
  refresh(row = state.row) {
    const holds = this.words.value ? holding(this.words.value) : () => true;
    const shown = this.rows.filter((each) => this.scope(each) && this.kind(each) && holds(each));
    fill(this.count, shown.length < this.rows.length && `${whole(shown.length)} of ${whole(this.rows.length)}`);
    this.list.show(shown, placeNear(shown, row));
  }

  reveal(row) {
    if (!this.list.items.includes(row)) {
      this.words.value = "";
      this.kinds.selectedIndex = 0;
      this.kind = () => true;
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

function placeNear(rows, row) {
  if (!row) return 0;
  return rows.includes(row) ? rows.indexOf(row) : rows.findIndex((each) => each.step >= row.step);
}
