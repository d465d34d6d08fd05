// The part of a chart in sight, in fractions of the whole, and the gestures that change it.

const WHOLE = { x0: 0, x1: 1, y0: 0, y1: 1 };

/** The part of `area` that `part` marks in fractions of it. */
function within(area, part) {
  const x = (fraction) => area.x0 + fraction * (area.x1 - area.x0);
  const y = (fraction) => area.y0 + fraction * (area.y1 - area.y0);
  return { x0: x(part.x0), x1: x(part.x1), y0: y(part.y0), y1: y(part.y1) };
}

/** Where an event is in an element, in fractions from its lower left corner. */
function pointIn(target, event) {
  const { left, bottom, width, height } = target.getBoundingClientRect();
  const bounded = (fraction) => Math.max(0, Math.min(fraction, 1));
  return { x: bounded((event.clientX - left) / width), y: bounded((bottom - event.clientY) / height) };
}

/** Charts that share a Zoom move together. */
class Zoom {
  sight = WHOLE;
  listeners = [];

  get isWhole() {
    return Object.keys(WHOLE).every((edge) => this.sight[edge] === WHOLE[edge]);
  }

  show({ x0, x1, y0, y1 }) {
    const fit = (low, high, least) => {
      const size = Math.max(least, Math.min(high - low, 1));
      const start = Math.max(0, Math.min((low + high - size) / 2, 1 - size));
      return [start, start + size];
    };
    [x0, x1] = fit(x0, x1, 1e-6);
    [y0, y1] = fit(y0, y1, 1e-10);
    this.sight = { x0, x1, y0, y1 };
    for (const listener of this.listeners) listener();
  }

  /** The point stays where it is. A factor below 1 zooms in. */
  scale({ x, y }, factor) {
    const [x0, y0] = [x * (1 - factor), y * (1 - factor)];
    this.show(within(this.sight, { x0, x1: x0 + factor, y0, y1: y0 + factor }));
  }

  pan(x, y) {
    this.show(within(this.sight, { x0: x, x1: x + 1, y0: y, y1: y + 1 }));
  }
}

function listenForDrags(plot, zoom) {
  const selection = plot.querySelector(".selection");
  let start = null;

  const selected = (event) => {
    const end = pointIn(plot, event);
    const span = (a, b, pixels) => (Math.abs(a - b) * pixels < 12 ? [0, 1] : [Math.min(a, b), Math.max(a, b)]);
    const [x0, x1] = span(start.x, end.x, plot.clientWidth);
    const [y0, y1] = span(start.y, end.y, plot.clientHeight);
    return { x0, x1, y0, y1 };
  };
  const stop = () => {
    start = null;
    selection.hidden = true;
  };

  plot.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    start = pointIn(plot, event);
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    if (!start) return;
    if (event.shiftKey) {
      const end = pointIn(plot, event);
      zoom.pan(start.x - end.x, start.y - end.y);
      start = end;
    }
    const { x0, x1, y0, y1 } = selected(event);
    selection.hidden = x1 - x0 === 1 && y1 - y0 === 1;
    selection.style.inset = [1 - y1, 1 - x1, y0, x0].map((fraction) => `${100 * fraction}%`).join(" ");
  });
  plot.addEventListener("pointerup", (event) => {
    if (start && !selection.hidden) zoom.show(within(zoom.sight, selected(event)));
    stop();
  });
  plot.addEventListener("pointercancel", stop);
}

function listenForZoom(plot, zoom) {
  listenForDrags(plot, zoom);
  plot.addEventListener("dblclick", () => zoom.show(WHOLE));

  // A pinch on a touchpad arrives as Ctrl+wheel. The plain wheel is left to scroll the page.
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom.scale(pointIn(plot, event), Math.exp(Math.max(-30, Math.min(event.deltaY, 30)) / 100));
  };
  plot.addEventListener("wheel", onWheel, { passive: false });

  const centre = { x: 0.5, y: 0.5 };
  const keys = {
    "+": () => zoom.scale(centre, 0.5),
    "=": () => zoom.scale(centre, 0.5),
    "-": () => zoom.scale(centre, 2),
    0: () => zoom.show(WHOLE),
    ArrowLeft: () => zoom.pan(-0.2, 0),
    ArrowRight: () => zoom.pan(0.2, 0),
    ArrowDown: () => zoom.pan(0, -0.2),
    ArrowUp: () => zoom.pan(0, 0.2),
  };
  plot.addEventListener("keydown", (event) => {
    if (!(event.key in keys) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
}
