// Text for the reader. Names come from files, so they reach the document only as text nodes.

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const grouped = new Intl.NumberFormat("en-US").format;

/** In binary units. With `precision`, in bytes, there are enough digits to tell sizes that far apart. */
function bytes(size, precision = Infinity) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.max(0, Math.floor(Math.log2(size) / 10));
  const value = size / 1024 ** power;
  const digits = Math.max(value < 999.5 ? 3 : 4, Math.ceil(Math.log10(size / precision)) + 1);
  return `${Number(value.toPrecision(digits))} ${units[power]}`;
}

function exactBytes(size) {
  return size < 1024 ? bytes(size) : `${bytes(size)} (${grouped(size)} bytes)`;
}

function stepsOf({ plan, begin, end }) {
  if (begin === end) return "";
  const last = end - 1;
  return `${plan.stepWord}${begin === last ? " " : `s ${grouped(begin)} to `}${grouped(last)}`;
}

function factsOf(tensor) {
  const { plan, source, views } = tensor;
  return {
    size: exactBytes(tensor.size),
    offset: tensor.placed ? exactBytes(tensor.offset) : "none: it has no memory",
    op: tensor.op,
    type: `${tensor.type} ${tensor.shape}`.trim(),
    storage: tensor.storage,
    [plan.stepWord]: tensor.step === null ? "" : grouped(tensor.step),
    [tensor.storage === "client" ? "used" : "alive"]: stepsOf(tensor),
    "view of": source ? `${source.name}, from byte ${grouped(tensor.offset - source.offset)}` : "",
    views: views.length > 0 ? grouped(views.length) : "",
  };
}

const details = document.getElementById("details");

/** Shows a heading and facts beside a point of the window, on whichever side has room. */
function showDetails(heading, facts, x, y) {
  const rows = Object.entries(facts).filter(([, value]) => value !== "");
  const list = rows.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
  details.replaceChildren(element("b", "", heading), element("dl", "", ...list));
  details.hidden = false;
  const beside = (point, size, room) => `${Math.max(0, point + size + 20 < room ? point + 14 : point - size - 14)}px`;
  details.style.left = beside(x, details.offsetWidth, document.documentElement.clientWidth);
  details.style.top = beside(y, details.offsetHeight, innerHeight);
}
