// A list box with rows of one height, of which only those in sight are elements.

const ROW_HEIGHT = 28;
const SPARE_ROWS = 8;

class List {
  constructor(label, draw, onSelect) {
    Object.assign(this, { draw, onSelect, items: [], place: -1 });
    this.sheet = h("div.sheet");
    const events = { onscroll: () => this.paint(), onkeydown: (event) => this.onKey(event) };
    this.element = h("div.list", { role: "listbox", tabindex: 0, "aria-label": label, ...events }, this.sheet);
    new ResizeObserver(() => this.paint()).observe(this.element);
  }

  show(items, place) {
    this.items = items;
    this.sheet.style.height = `${items.length * ROW_HEIGHT}px`;
    this.select(place, true);
  }

  select(place, isJump = false) {
    const { element, items } = this;
    this.place = items.length ? clamp(place, 0, items.length - 1) : -1;
    const top = this.place * ROW_HEIGHT;
    const nearest = clamp(element.scrollTop, top + ROW_HEIGHT - element.clientHeight, top);
    if (nearest !== element.scrollTop) element.scrollTop = isJump ? top - element.clientHeight / 3 : nearest;
    this.paint();
    this.onSelect(items[this.place]);
  }

  onKey(event) {
    const page = Math.floor(this.element.clientHeight / ROW_HEIGHT);
    const move = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[
      event.key
    ];
    if (!move) return;
    event.preventDefault();
    this.select(this.place + move);
  }

  paint() {
    const { element, items } = this;
    const first = Math.max(0, Math.floor(element.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const inSight = items.slice(first, first + Math.ceil(element.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    fill(
      this.sheet,
      inSight.map((item, offset) => this.option(item, first + offset)),
    );
    if (this.sheet.querySelector("#selected")) element.setAttribute("aria-activedescendant", "selected");
    else element.removeAttribute("aria-activedescendant");
  }

  option(item, place) {
    const attributes = {
      role: "option",
      id: place === this.place ? "selected" : null,
      "aria-selected": place === this.place,
      "aria-posinset": place + 1,
      "aria-setsize": this.items.length,
      style: { top: `${place * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` },
      onclick: () => this.select(place),
    };
    return h("div.option", attributes, this.draw(item));
  }
}
