// The page: a column for each of one or two plans, and the search through them.

const main = document.querySelector("main");
const search = document.getElementById("search");
const link = document.querySelector("#link input");

const compare = document.getElementById("compare");

/** The plan in each column, as an index. A run starts with those that ran, and with no mere reservation. */
const starting = plans.filter((plan) => plan.runs > 0).length || plans.length;
const columns = [0, 1].slice(0, starting);
let cards = [];
let found = [];
let visited = -1;

function planChooser(column) {
  if (plans.length === 1) return element("h2", "", plans[0].name);
  const select = element("select", "", ...plans.map((plan) => new Option(plan.name)));
  select.ariaLabel = column === 0 ? "Left plan" : "Right plan";
  select.selectedIndex = columns[column];
  select.addEventListener("change", () => {
    columns[column] = select.selectedIndex;
    layOut();
    main.querySelectorAll("select")[column].focus();
  });
  return select;
}

function place(part, row, column) {
  part.style.gridArea = `${row + 1} / ${column + 1}`;
  main.append(part);
}

/** Buffers of one role face each other. */
function layOut() {
  main.replaceChildren();
  link.parentElement.hidden = columns.length < 2;
  compare.hidden = columns.length > 1 || plans.length < 2;
  cards = [];
  const shown = columns.map((index) => plans[index]);
  shown.forEach((plan, column) => {
    const warnings = plan.warnings.map((warning) => element("p", "warning", warning));
    place(element("div", "plan", planChooser(column), element("p", "caption", plan.caption), ...warnings), 0, column);
  });

  let row = 1;
  for (const role of new Set(shown.flatMap((plan) => plan.buffers.map((buffer) => buffer.role)))) {
    const waiting = shown.map((plan) => plan.buffers.filter((buffer) => buffer.role === role));
    for (; waiting.some((buffers) => buffers.length > 0); ++row) {
      let group = null;
      for (const [column, buffers] of waiting.entries()) {
        if (buffers.length === 0) continue;
        if (!group || !link.checked) group = { zoom: new Zoom(), cards: [] };
        cards.push(new Card(shown[column], buffers.shift(), group));
        place(cards.at(-1).root, row, column);
      }
    }
  }
  find();
}

function find() {
  const words = search.value.toLowerCase().split(" ").filter(Boolean);
  const searching = words.length > 0;
  found = [];
  visited = -1;
  for (const index of new Set(columns)) {
    for (const tensor of plans[index].tensors) {
      tensor.isMatch = searching && words.every((word) => tensor.key.includes(word));
      if (tensor.isMatch) found.push(tensor);
    }
  }
  for (const card of cards) {
    card.mark(null);
    card.highlight(searching);
  }
  const absent = found.filter((tensor) => !tensor.placed).length;
  const count = `${grouped(found.length)} ${found.length === 1 ? "match" : "matches"}`;
  const remark = absent > 0 ? `, ${grouped(absent)} without memory` : "";
  document.getElementById("matches").value = searching ? count + remark : "";
}

function visit(index) {
  if (visited < 0) found.sort((a, b) => b.size - a.size);
  visited = (index + found.length) % found.length;
  const tensor = found[visited];
  document.getElementById("matches").value = `${grouped(visited + 1)} of ${grouped(found.length)}`;
  for (const card of cards) card.mark(null);
  const holder = cards.find((card) => card.holds(tensor));
  if (holder) {
    holder.reveal(tensor);
  } else {
    const { left, bottom } = search.getBoundingClientRect();
    showDetails(tensor.name, factsOf(tensor), left, bottom);
  }
}

search.addEventListener("input", find);
search.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && found.length > 0) visit(event.shiftKey ? Math.max(visited, 0) - 1 : visited + 1);
});
addEventListener("wheel", () => (details.hidden = true), { passive: true });
link.addEventListener("change", layOut);
compare.addEventListener("click", () => {
  columns.push(columns[0] === 0 ? 1 : 0);
  layOut();
});
document.title = `${processes[0]?.title ?? plans.map((plan) => plan.name).join(", ")}: memory map`;
layOut();
