// The whole run on one time axis, a band for each lane. Calls that overlap get tracks of their own.

const LANES = { track: 14, gap: 6, label: 96, tracks: 6, most: 40, idleMs: 5000 };
const LAYERS = { user: 1, failed: 2 };

/** A span for each row. Long pauses are shortened. If the rows have no times, they all get the same width. */
function spansOf(rows) {
  const timed = rows.filter((row) => row.time != null).sort((a, b) => a.time - b.time);
  if (!timed.length || (timed.at(-1).time === timed[0].time && !timed[0].ms)) {
    return { spans: rows.map((row, index) => ({ row, start: index, end: index + 1 })), caption: "In order: no times" };
  }
  let [reached, cut] = [timed[0].time, 0];
  const spans = timed.map((row) => {
    cut += Math.max(0, row.time - reached - LANES.idleMs);
    reached = Math.max(reached, row.time + (row.ms ?? 0));
    const start = row.time - timed[0].time - cut;
    return { row, start, end: start + (row.ms ?? 0) };
  });
  return { spans, caption: joined(duration(reached - timed[0].time), cut && `${duration(cut)} of pauses not drawn`) };
}

/** Gives each span its `y`, and returns the bands. */
function stack(spans) {
  const names = new Set([...new Set(spans.map((span) => span.row.lane))].slice(0, LANES.most));
  let y = 0;
  return [...grouped(spans, ({ row }) => (names.has(row.lane) ? laneName(row.lane) : "others"))].map(([name, own]) => {
    const ends = [];
    for (const span of own) {
      // Times are rounded to milliseconds, so neighbours may seem to overlap by one.
      const free = span.end > span.start ? ends.findIndex((end) => end <= span.start + (span.row.ms ? 1 : 0)) : 0;
      const track = free < 0 ? Math.min(ends.length, LANES.tracks - 1) : free;
      ends[track] = Math.max(ends[track] ?? 0, span.end);
      span.y = y + LANES.gap / 2 + track * LANES.track;
    }
    const band = { name, y, height: ends.length * LANES.track + LANES.gap };
    y += band.height;
    return band;
  });
}

class Lanes {
  constructor(rows, onPick) {
    const { spans, caption } = spansOf(rows);
    this.spans = spans;
    this.bands = stack(spans);
    this.scale = 1;
    this.start = 0;
    this.width = 0;
    this.total = greatest(spans, (span) => span.end) || 1;
    this.canvas = h("canvas", {
      role: "img",
      "aria-label": `The steps over time, in ${countOf(this.bands.length, "lane")}. The list below has the same steps.`,
      style: { height: `${sum(this.bands, (band) => band.height)}px` },
      onclick: (event) => onPick(this.nearest(event)),
    });
    const key = ["user", "model", "tool", "other", "failed"].map((tone) => h(`span.name.${tone}`, tone));
    const zoom = (sign, name, factor) => button(sign, () => this.zoom(factor), { "aria-label": name, title: name });
    const legend = h("div.legend", h("span.grow", caption), key, zoom("−", "Zoom out", 0.5), zoom("+", "Zoom in", 2));
    this.marker = h("div.marker");
    this.element = h("section.lanes", h("div.bands", h("div.sheet", this.canvas, this.marker)), legend);
    new ResizeObserver(() => this.paint()).observe(this.canvas);
  }

  zoom(factor) {
    this.scale = clamp(this.scale * factor, 1, 2 ** 16);
    this.mark(this.marked?.row, true);
  }

  mark(row, centres = false) {
    this.marked = this.spans.find((span) => span.row === row);
    const [at, width] = [this.marked?.start ?? this.start, this.total / this.scale];
    if (!centres && at >= this.start && at <= this.start + width) return this.placeMarker();
    this.start = clamp(at - width / 2, 0, this.total - width);
    this.paint();
  }

  /** The marker is a separate element, so that moving it does not repaint the spans. */
  placeMarker() {
    this.marker.hidden = !this.marked;
    if (this.marked) this.marker.style.left = `${this.edges(this.marked)[0] - 1}px`;
  }

  /** Where a span begins and ends on the canvas. */
  edges(span) {
    const x = (time) => LANES.label + ((time - this.start) * this.scale * (this.width - LANES.label - 6)) / this.total;
    return [x(span.start), Math.max(x(span.end) - 1, x(span.start) + 2)];
  }

  nearest({ offsetX, offsetY }) {
    const distance = (span) =>
      Math.abs(offsetX - clamp(offsetX, ...this.edges(span))) + Math.abs(offsetY - span.y - LANES.track / 2);
    return this.spans.reduce((best, span) => (distance(span) < distance(best) ? span : best)).row;
  }

  paint() {
    const { canvas } = this;
    this.width = canvas.clientWidth;
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const theme = getComputedStyle(canvas);
    const colours = {};
    const use = (name) => (pen.fillStyle = colours[name] ??= theme.getPropertyValue(`--${name}`));
    pen.font = `12px ${theme.fontFamily}`;
    for (const { name, y, height } of this.bands) {
      use("panel");
      pen.fillRect(LANES.label, y + 1, this.width, height - 2);
      use("muted");
      pen.fillText(name.length > 13 ? `${name.slice(0, 12)}…` : name, 0, y + 14, LANES.label - 6);
    }
    this.paintSpans(pen, use);
    this.placeMarker();
  }

  paintSpans(pen, use) {
    const painted = new Map();
    // User messages and failures are painted last, on top. Only one span is painted for each pixel.
    for (const layer of [0, 1, 2]) {
      painted.clear();
      for (const span of this.spans) {
        if ((LAYERS[toneOf(span.row)] ?? 0) !== layer) continue;
        const [left, right] = this.edges(span);
        if (right < LANES.label || left > this.width || right < painted.get(span.y) + 1) continue;
        painted.set(span.y, right);
        const from = Math.max(left, LANES.label);
        use(toneOf(span.row));
        pen.fillRect(from, span.y + 1, Math.min(right, this.width) - from, LANES.track - 2);
      }
    }
  }
}
