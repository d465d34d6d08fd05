// Drawing on a canvas.

const [INK, GROUND, PEAK] = ["--ink", "--ground", "--peak"].map((name) =>
  getComputedStyle(document.documentElement).getPropertyValue(name).trim(),
);

/** A colour such as #d6293a as a pixel of an image, mixed with white if `strength` is below 1. */
function packed(colour, strength) {
  const channel = (at) => 255 - strength * (255 - parseInt(colour.slice(at, at + 2), 16));
  return new Uint32Array(new Uint8ClampedArray([channel(1), channel(3), channel(5), 255]).buffer)[0];
}

const WHITE = packed("#ffffff", 1);
const STRONG = palette.map((colour) => packed(colour, 1));
const FADED = palette.map((colour) => packed(colour, 0.2));

/** Views are drawn where a step is at least this many pixels wide. */
const LEGIBLE_STEP = 4;
/** What is alive at the peak is at least this wide. It is often the logits, which live for one step in a thousand. */
const PEAK_WIDTH = 6;

/** Clears a canvas, to draw the part of a chart from `x0` to `x1` across and from `y0` to `y1` up. */
class Painter {
  constructor(canvas, area) {
    this.area = area;
    this.pixel = devicePixelRatio;
    // Setting the size is what clears it.
    this.width = canvas.width = Math.max(1, Math.round(canvas.clientWidth * this.pixel));
    this.height = canvas.height = Math.max(1, Math.round(canvas.clientHeight * this.pixel));
    this.xScale = this.width / (area.x1 - area.x0);
    this.yScale = this.height / (area.y1 - area.y0);
    this.context = canvas.getContext("2d");
  }

  // Whole pixels are sharp, and much faster to fill. Far beyond the canvas, its floats would lose precision.
  x(value) {
    return Math.round(Math.max(-4, Math.min((value - this.area.x0) * this.xScale, this.width + 4)));
  }

  y(value) {
    return Math.round(Math.max(-4, Math.min((this.area.y1 - value) * this.yScale, this.height + 4)));
  }

  shows({ x0, x1, y0, y1 }) {
    return x1 > this.area.x0 && x0 < this.area.x1 && y1 > this.area.y0 && y0 < this.area.y1;
  }

  /** At least `least` pixels each way, so that nothing is too small to see. */
  rectangle(box, least = 1) {
    const left = this.x(box.x0);
    const top = this.y(box.y1);
    const width = Math.max(this.x(box.x1) - left, least);
    const height = Math.max(this.y(box.y0) - top, least);
    return [Math.min(left, this.width - least), Math.min(top, this.height - least), width, height];
  }

  fill(colour, box, least) {
    this.context.fillStyle = colour;
    this.context.fillRect(...this.rectangle(box, least));
  }

  /** Those of the boxes at the peak that are too narrow to notice, made wider. */
  widened(boxes, peakStep) {
    const width = (PEAK_WIDTH * this.pixel) / this.xScale;
    const isNarrow = (box) => box.x0 <= peakStep && peakStep < box.x1 && box.x1 - box.x0 < width && this.shows(box);
    return boxes.filter(isNarrow).map((box) => {
      const x0 = Math.max(this.area.x0, Math.min((box.x0 + box.x1 - width) / 2, this.area.x1 - width));
      return { ...box, x0, x1: x0 + width };
    });
  }

  /** Covers the whole canvas. Setting pixels is several times as fast as thousands of calls of fillRect. */
  boxes(ground, faded, strong, least) {
    const { context, pixel } = this;
    const image = context.createImageData(this.width, this.height);
    const pixels = new Uint32Array(image.data.buffer);
    const set = (colour, left, top, width, height) => {
      const right = Math.min(left + width, this.width);
      const bottom = Math.min(top + height, this.height);
      for (let y = Math.max(top, 0); y < bottom; ++y) {
        for (let x = Math.max(left, 0); x < right; ++x) pixels[y * this.width + x] = colour;
      }
    };
    const roomy = [];
    const setAll = (boxes, colours, leastSide, ink) => {
      for (const box of boxes) {
        if (!this.shows(box)) continue;
        const [left, top, width, height] = this.rectangle(box, leastSide);
        // A hairline parts neighbours of one colour.
        const gap = Math.min(width, height) > 3 * pixel ? 1 : 0;
        set(WHITE, left, top, gap, height);
        set(colours[box.tensor.colour], left + gap, top + gap, width - gap, height - gap);
        const hasRoom = width > 36 * pixel && height > 13 * pixel;
        if (hasRoom) roomy.push([box.tensor.name, ink, left, top + height / 2, width]);
      }
    };
    if (this.shows(ground)) set(packed(GROUND, 1), ...this.rectangle(ground));
    setAll(faded, FADED, 1, "#a5adba");
    setAll(strong, STRONG, least, INK);
    context.putImageData(image, 0, 0);

    context.font = `${11 * pixel}px system-ui, sans-serif`;
    context.textBaseline = "middle";
    for (const [name, ink, left, middle, width] of roomy) {
      if (context.measureText(name).width + 12 * pixel > width) continue;
      context.fillStyle = ink;
      context.fillText(name, Math.max(left, 0) + 4 * pixel, middle);
    }
  }

  /** A bar over a view's bytes at its step, and a line back to the start of its source. */
  view(box) {
    const { source } = box.tensor;
    const step = box.x0 + 0.5;
    const start = source.storage === "client" ? 0 : source.begin;
    const belowName = box.y0 + (box.y1 - box.y0) / 8;
    const bar = { ...box, x0: step, x1: step };
    const tie = { x0: Math.min(start, step), x1: Math.max(start, step), y0: belowName, y1: belowName };
    if (this.shows(bar)) this.fill(INK, bar, Math.round(1.5 * this.pixel));
    if (this.shows(tie)) this.fill("#1b233066", tie);
  }

  outline(box) {
    if (!this.shows(box)) return;
    this.context.strokeStyle = INK;
    this.context.lineWidth = 2 * this.pixel;
    this.context.strokeRect(...this.rectangle(box));
  }

  /** Each column of pixels is as high as the most that is alive in it, so no peak is lost. */
  curve(levels) {
    const tops = new Array(this.width).fill(this.height);
    for (let i = 0; i + 1 < levels.length; ++i) {
      const box = { x0: levels[i][0], x1: levels[i + 1][0], y0: 0, y1: levels[i][1] };
      if (!this.shows(box)) continue;
      const [left, top, width] = this.rectangle(box);
      for (let x = Math.max(left, 0); x < Math.min(left + width, this.width); ++x) tops[x] = Math.min(tops[x], top);
    }
    this.context.fillStyle = "#7d8ba1";
    tops.forEach((top, x) => this.context.fillRect(x, top, 1, this.height - top));
  }

  peak(step, gaps) {
    const middle = step + 0.5;
    const reach = Math.max(0.5, (3 * this.pixel) / this.xScale);
    for (const [y0, y1] of gaps) {
      const gap = { x0: middle - reach, x1: middle + reach, y0, y1 };
      if (this.shows(gap)) this.fill("#d6293a4d", gap);
    }
    const line = { ...this.area, x0: middle, x1: middle };
    if (!this.shows(line)) return;
    const [left, , width] = this.rectangle(line, Math.round(this.pixel));
    this.context.fillStyle = PEAK;
    for (let top = 0; top < this.height; top += 7 * width) this.context.fillRect(left, top, width, 4 * width);
  }
}
