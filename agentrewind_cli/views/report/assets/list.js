// A list box whose rows all have the same height. Only the visible rows exist as elements.

const ROW_HEIGHT = 28;
const SPARE_ROWS = 8;

class List {
  constructor(label, draw, onSelect) {
    this.draw = draw;
    this.onSelect = onSelect;
    this.items = [];
    this.index = -1;
    this.sheet = h("div.sheet");
    const events = { onscroll: () => this.paint(), onkeydown: (event) => this.onKey(event) };
    this.element = h("div.list", { role: "listbox", tabindex: 0, "aria-label": label, ...events }, this.sheet);
    new ResizeObserver(() => this.paint()).observe(this.element);
  }

  show(items, index) {
    this.items = items;
    this.sheet.style.height = `${items.length * ROW_HEIGHT}px`;
    this.select(index, true);
  }

  select(index, isJump = false) {
    const { element, items } = this;
    this.index = items.length ? clamp(index, 0, items.length - 1) : -1;
    const top = this.index * ROW_HEIGHT;
    const nearest = clamp(element.scrollTop, top + ROW_HEIGHT - element.clientHeight, top);
    if (nearest !== element.scrollTop) element.scrollTop = isJump ? top - element.clientHeight / 3 : nearest;
    this.paint();
    this.onSelect(items[this.index]);
  }

  onKey(event) {
    const page = Math.floor(this.element.clientHeight / ROW_HEIGHT);
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    const move = moves[event.key];
    if (!move) return;
    event.preventDefault();
    this.select(this.index + move);
  }

  paint() {
    const { element, items } = this;
    const first = Math.max(0, Math.floor(element.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const inSight = items.slice(first, first + Math.ceil(element.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    const options = inSight.map((item, offset) => this.option(item, first + offset));
    fill(this.sheet, options);
    if (this.sheet.querySelector("#selected")) element.setAttribute("aria-activedescendant", "selected");
    else element.removeAttribute("aria-activedescendant");
  }

  option(item, index) {
    const attributes = {
      role: "option",
      id: index === this.index ? "selected" : null,
      "aria-selected": index === this.index,
      "aria-posinset": index + 1,
      "aria-setsize": this.items.length,
      style: { top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` },
      onclick: () => this.select(index),
    };
    return h("div.option", attributes, this.draw(item));
  }
}
