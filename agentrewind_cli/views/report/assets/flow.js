// A list of cards of any height. They are built in blocks, when a block comes near the screen.

const BLOCK = 30;
const GUESSED_CARD_HEIGHT = 110;

class Flow {
  constructor(label, items, draw, { lead = null, onSelect = (_item) => {} } = {}) {
    this.items = items;
    this.draw = draw;
    this.onSelect = onSelect;
    this.index = -1;
    this.blocks = [];
    this.element = h("div.flow", { tabindex: 0, role: "region", "aria-label": label }, lead);
    const options = { root: this.element, rootMargin: "1500px" };
    const watcher = new IntersectionObserver((entries) => entries.forEach((entry) => this.onSight(entry)), options);
    for (let first = 0; first < items.length; first += BLOCK) {
      const height = `${Math.min(BLOCK, items.length - first) * GUESSED_CARD_HEIGHT}px`;
      const block = h("div.block", { "data-first": first, style: { height } });
      this.blocks.push(block);
      this.element.append(block);
      watcher.observe(block);
    }
  }

  onSight({ target: block, isIntersecting }) {
    if (isIntersecting) this.build(block);
    else if (block.firstChild && !block.contains(document.activeElement)) {
      block.style.height = `${block.offsetHeight}px`;
      fill(block);
    }
  }

  build(block) {
    if (block.firstChild) return block;
    const first = Number(block.dataset.first);
    const card = (item, offset) => {
      const onfocusin = () => this.onSelect(this.items[(this.index = first + offset)]);
      return h("article", { tabindex: -1, onfocusin }, this.draw(item));
    };
    block.style.height = "";
    return fill(block, this.items.slice(first, first + BLOCK).map(card));
  }

  select(wanted) {
    if (!this.items.length) return;
    const index = clamp(wanted, 0, this.items.length - 1);
    const card = this.build(this.blocks[Math.floor(index / BLOCK)]).children[index % BLOCK];
    card.focus({ preventScroll: true });
    card.scrollIntoView({ block: "start" });
  }
}
