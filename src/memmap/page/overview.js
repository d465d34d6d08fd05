// Where each process's memory went: a row for each kind of buffer on each device, resident beside reserved.

function shareRow([device, holds, resident, reserved, isTotal], scale) {
  const bar = (className, size) => {
    const made = element("span", className);
    made.style.width = `${(100 * size) / scale}%`;
    return made;
  };
  const size = (value) => Object.assign(element("td", "size", bytes(value)), { title: `${grouped(value)} bytes` });
  const bars = element("div", "bars", bar("reserved", reserved ?? 0), bar("resident", resident));
  const sizes = [size(resident), reserved === null ? element("td", "") : size(reserved)];
  return element("tr", isTotal ? "total" : "", element("td", "", device), element("td", "", holds), ...sizes, element("td", "", bars));
}

function processCard({ title, shares }) {
  const scale = Math.max(1, ...shares.flatMap(([, , resident, reserved]) => [resident, reserved ?? 0]));
  const head = element("tr", "", ...["Device", "Holds", "Resident", "Reserved", ""].map((name) => element("th", "", name)));
  const caption = "At its fullest. Reserved memory costs nothing until it is used, and is then resident.";
  const table = element("table", "", head, ...shares.map((share) => shareRow(share, scale)));
  return element("section", "process", element("h2", "", title), element("p", "caption", caption), table);
}

document.getElementById("overview").append(...processes.map(processCard), ...remarks.map((text) => element("p", "warning", text)));
