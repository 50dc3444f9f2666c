// The keyboard.

function move(direction) {
  const { cursor } = state.shown;
  cursor?.select(cursor.index + direction);
}

function jump(direction, what, passes) {
  const { cursor } = state.shown;
  const test = (item, at) => passes(item, cursor.items[at - 1]);
  const index = cursor ? nextIndex(cursor.items, cursor.index, direction, test) : -1;
  if (index < 0) announce(`No ${direction > 0 ? "later" : "earlier"} ${what} here.`);
  else cursor.select(index, true);
}

/** The small letter goes forward and the capital goes back. */
function jumpKeys(letter, what, passes) {
  const keys = { [letter]: () => jump(1, what, passes), [letter.toUpperCase()]: () => jump(-1, what, passes) };
  return { keys, help: `Next or previous ${what}` };
}

function findText() {
  if (!document.querySelector("input") && state.run) go({ view: "timeline" });
  document.querySelector("input")?.select();
}

function copyHint() {
  if (state.row?.rollback) copy(textOf(state.row.rollback));
  else announce("This step has no rollback hint.");
}

function nextRun() {
  const { runs } = report;
  if (runs.length > 1) go({ run: runs[(runs.indexOf(state.run) + 1) % runs.length] });
}

const KEYS = [
  {
    keys: { j: () => move(1), k: () => move(-1) },
    help: "Next or previous step. A list also takes the arrows and page keys",
  },
  { keys: { g: () => move(-Infinity), G: () => move(Infinity) }, help: "First or last step" },
  jumpKeys("e", "failure", FILTERS.Failed),
  jumpKeys("d", "destructive step", FILTERS.Destructive),
  jumpKeys("t", "turn", (row, before) => row.turn && row.turn !== before?.turn),
  jumpKeys("a", "annotation", FILTERS.Annotated),
  jumpKeys("n", "difference", (pair) => pair.change),
  { keys: { "/": findText }, help: "Find text" },
  { keys: { c: copyHint }, help: "Copy the step's rollback hint" },
  { keys: { "+": () => state.shown.lanes?.zoom(2), "-": () => state.shown.lanes?.zoom(0.5) }, help: "Zoom the lanes" },
  { keys: { r: nextRun }, help: "Next run" },
  { keys: { m: () => switchTheme() }, help: "Light or dark" },
  { keys: { "?": showKeys }, help: "These keys" },
];

function showKeys() {
  const line = (names, help) => h("div", h("dt", elements("kbd", names)), h("dd", help));
  const lines = KEYS.map(({ keys, help }) => line(Object.keys(keys), help));
  showDialog("Keys", h("dl.keys", line([`1–${offeredViews().length}`], "The views, by their numbers"), lines));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
  const view = /^[1-9]$/.test(event.key) && offeredViews()[event.key - 1];
  const action = view ? () => go({ view }) : KEYS.find(({ keys }) => Object.hasOwn(keys, event.key))?.keys[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}
