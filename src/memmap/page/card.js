// One buffer: its chart, axes, legend and largest tensors.

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = palette[colour];
  return made;
}

function multiples(interval, low, high) {
  const found = [];
  for (let value = Math.ceil(low / interval) * interval; value <= high; value += interval) found.push(value);
  return found;
}

/** Labels are pairs of a position from `low` to `high` and its text. */
function labelAxis(axis, side, low, high, labels) {
  const spans = labels.map(([position, text]) => {
    const span = element("span", "", text);
    span.style[side] = `${(100 * (position - low)) / (high - low)}%`;
    return span;
  });
  axis.replaceChildren(...spans);
}

class Card {
  /** `group` has a zoom and the cards that share it and their scale. */
  constructor(plan, buffer, group) {
    Object.assign(this, { plan, buffer, group, zoom: group.zoom, searching: false, marked: null, frame: 0 });
    this.root = document.getElementById("card").content.firstElementChild.cloneNode(true);
    this.plot = this.part(".plot");
    this.part("h2").textContent = buffer.title;
    this.part(".caption").textContent = buffer.caption;
    this.writeLegend();
    this.writeLargest();
    this.listen();
    this.arrange(true);
    group.cards.push(this);
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  writeLegend() {
    const marks = Object.entries({ view: "view", peak: "peak", gap: "gap at the peak" });
    this.part(".legend").append(
      ...this.buffer.legend.map(([colour, family]) => element("li", "", swatch(colour), family)),
      ...marks.map(([mark, name]) => element("li", "mark", element("span", `swatch ${mark}`), name)),
    );
  }

  writeLargest() {
    const isCompute = this.buffer.role === "compute";
    this.part("summary").textContent = isCompute ? "Largest tensors alive at the peak" : "Largest tensors";
    this.part("details").open = isCompute;
    for (const tensor of this.buffer.largest) {
      const texts = [bytes(tensor.size), tensor.op, tensor.type, tensor.shape, stepsOf(tensor)];
      const name = element("td", "", swatch(tensor.colour), tensor.name);
      const row = element("tr", "", name, ...texts.map((text) => element("td", "", text)));
      row.addEventListener("pointerenter", () => this.mark(tensor));
      row.addEventListener("pointerleave", () => this.mark(null));
      row.addEventListener("click", () => this.reveal(tensor));
      this.part("table").append(row);
    }
  }

  listen() {
    listenForZoom(this.plot, this.zoom);
    this.zoom.listeners.push(() => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(this.plot);
    this.part(".reset").addEventListener("click", () => this.zoom.show(WHOLE));
    this.part(".arrange").addEventListener("click", () => this.rearrange(!this.byLayer));
    this.plot.addEventListener("pointermove", (event) => this.hoverOverPlot(event));
    this.part(".curve").addEventListener("pointermove", (event) => this.hoverOverCurve(event));
    for (const target of [this.plot, this.part(".curve")]) {
      target.addEventListener("pointerleave", () => this.mark(null));
    }
  }

  arrange(byLayer) {
    const hasLayers = this.buffer.byLayer.length > 0;
    this.byLayer = byLayer && hasLayers;
    this.boxes = this.byLayer ? this.buffer.byLayer : this.buffer.byAddress;
    this.owners = this.boxes.filter((box) => !box.tensor.source);
    this.views = this.boxes.filter((box) => box.tensor.source);
    this.root.classList.toggle("by-layer", this.byLayer);
    this.part(".arrange").hidden = !hasLayers;
    this.part(".arrange").textContent = this.byLayer ? "Show by address" : "Show by layer";
    this.part(".x-name").textContent = this.byLayer ? "layer" : this.plan.stepWord;
  }

  rearrange(byLayer) {
    for (const card of this.group.cards) card.arrange(byLayer);
    this.zoom.show(WHOLE);
  }

  /** The whole chart, in its own units. Bytes have one scale throughout the group. */
  get whole() {
    const most = (measure) => Math.max(...this.group.cards.map((card) => measure(card.buffer)));
    if (this.byLayer) return { ...WHOLE, x1: most((buffer) => buffer.byLayer.at(-1)?.x1 ?? 0) };
    return { ...WHOLE, x1: this.plan.steps, y1: most((buffer) => buffer.extent) };
  }

  get area() {
    return within(this.whole, this.zoom.sight);
  }

  get showsViews() {
    const { x0, x1 } = this.area;
    return this.plot.clientWidth / (x1 - x0) >= LEGIBLE_STEP;
  }

  /** During a search, the tensors that do not match fade. */
  highlight(searching) {
    this.searching = searching;
    this.redraw();
  }

  /** However many changes come in a frame, it is drawn once. */
  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    const { area, buffer } = this;
    const painter = new Painter(this.part(".boxes"), area);
    const ground = { ...area, y0: 0, y1: this.byLayer ? 0 : buffer.extent };
    const withPeak = (boxes) => (this.byLayer ? boxes : boxes.concat(painter.widened(boxes, buffer.peakStep)));
    if (this.searching) {
      const isMatch = ({ tensor }) => tensor.isMatch || (this.byLayer && tensor.views.some((view) => view.isMatch));
      const others = this.owners.filter((box) => !isMatch(box));
      painter.boxes(ground, others, withPeak(this.boxes.filter(isMatch)), Math.round(2 * painter.pixel));
    } else {
      painter.boxes(ground, [], withPeak(this.owners), 1);
      if (this.showsViews) this.views.forEach((box) => painter.view(box));
    }
    if (!this.byLayer) {
      const below = new Painter(this.part(".curve"), { ...area, y0: 0, y1: this.whole.y1 });
      below.fill(GROUND, below.area);
      below.curve(buffer.curve);
      below.peak(buffer.peakStep, []);
      painter.peak(buffer.peakStep, buffer.gaps);
    }
    this.drawMarks();
    this.drawAxes(area);
    this.part(".reset").hidden = this.zoom.isWhole;
  }

  /** The marked tensor with its source and views, on a canvas of their own, so that hovering draws nothing else. */
  drawMarks() {
    const painter = new Painter(this.part(".marks"), this.area);
    if (!this.marked) return;
    const owner = this.marked.source ?? this.marked;
    for (const box of this.boxes) {
      if (box.tensor.source === owner) painter.view(box);
      if (box.tensor === owner || box.tensor === this.marked) painter.outline(box);
    }
  }

  drawAxes({ x0, x1, y0, y1 }) {
    const perPixel = (x1 - x0) / this.plot.clientWidth;
    const across = this.byLayer ? this.layerLabels(x0, x1, 24 * perPixel) : this.stepLabels(x0, x1, 70 * perPixel);
    labelAxis(this.part(".x-axis"), "left", x0, x1, across);

    const interval = 2 ** Math.max(0, Math.ceil(Math.log2((y1 - y0) / 7)));
    const up = multiples(interval, y0, y1).map((address) => [address, bytes(address, interval)]);
    labelAxis(this.part(".y-axis"), "bottom", y0, y1, this.byLayer ? [] : up);
  }

  stepLabels(low, high, spacing) {
    const power = 10 ** Math.max(0, Math.floor(Math.log10(spacing)));
    const interval = power * [1, 2, 5, 10].find((factor) => factor * power >= spacing);
    return multiples(interval, low - 0.5, high - 0.5).map((step) => [step + 0.5, grouped(Math.abs(step))]);
  }

  layerLabels(low, high, spacing) {
    const labels = [];
    let start = 0;
    for (const [number, size] of this.buffer.layers) {
      const middle = start + size / 2;
      start += size;
      if (number === null || middle < low || middle > high) continue;
      labels.push([middle, String(number)]);
      low = middle + spacing;
    }
    return labels;
  }

  /** The box on top at a point, or else the nearest within a few pixels, since many are thinner than one. */
  boxAt(point) {
    const { area } = this;
    const { x0: x, y0: y } = within(area, { ...WHOLE, x0: point.x, y0: point.y });
    const xScale = this.plot.clientWidth / (area.x1 - area.x0);
    const yScale = this.plot.clientHeight / (area.y1 - area.y0);
    let found = null;
    let nearest = PEAK_WIDTH;
    for (const box of this.showsViews ? this.boxes : this.owners) {
      const fromBar = Math.abs(box.x0 + 0.5 - x) * xScale - 3;
      const across = box.tensor.source ? fromBar : Math.max(box.x0 - x, x - box.x1) * xScale;
      const distance = Math.max(0, across, Math.max(box.y0 - y, y - box.y1) * yScale);
      if (distance <= nearest) [found, nearest] = [box, distance];
    }
    return found;
  }

  mark(tensor) {
    details.hidden = true;
    if (tensor === this.marked) return;
    this.marked = tensor;
    this.drawMarks();
  }

  hoverOverPlot(event) {
    const tensor = event.buttons === 0 ? this.boxAt(pointIn(this.plot, event))?.tensor : null;
    this.mark(tensor ?? null);
    if (tensor) showDetails(tensor.name, factsOf(tensor), event.clientX, event.clientY);
  }

  hoverOverCurve(event) {
    const step = Math.floor(within(this.area, { ...WHOLE, x0: pointIn(event.target, event).x }).x0);
    const [, alive] = this.buffer.curve.findLast(([from]) => from <= step);
    const facts = { alive: exactBytes(alive), free: exactBytes(this.buffer.extent - alive) };
    showDetails(`${this.plan.stepWord} ${grouped(step)}`, facts, event.clientX, event.clientY);
  }

  holds(tensor) {
    return this.buffer.byAddress.some((box) => box.tensor === tensor);
  }

  /** Zooms to a tensor, with some room around it, and shows its details. */
  reveal(tensor) {
    if (!this.boxes.some((box) => box.tensor === tensor)) this.rearrange(false);
    const box = this.boxes.find((candidate) => candidate.tensor === tensor);
    const { x1: width, y1: height } = this.whole;
    const [x, y] = [Math.max(box.x1 - box.x0, 16), 8 * (box.y1 - box.y0)];
    this.zoom.show({
      x0: (box.x0 - x) / width,
      x1: (box.x1 + x) / width,
      y0: this.byLayer ? 0 : (box.y0 - y) / height,
      y1: this.byLayer ? 1 : (box.y1 + y) / height,
    });
    this.plot.scrollIntoView({ block: "center" });
    this.mark(tensor);

    const { area } = this;
    const frame = this.plot.getBoundingClientRect();
    const right = frame.left + (frame.width * (box.x1 - area.x0)) / (area.x1 - area.x0);
    const bottom = frame.bottom - (frame.height * (box.y0 - area.y0)) / (area.y1 - area.y0);
    showDetails(tensor.name, factsOf(tensor), right, bottom);
  }
}
