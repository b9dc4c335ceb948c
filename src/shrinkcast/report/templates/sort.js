// Numbers are sorted as they are shown: an interval by its lower end, and blanks last.
function numberIn(text) {
  const nudge = { ">": 0.5, "<": -0.5 }[text[0]] ?? 0;
  return parseFloat(text.replace(/[,<>]/g, "").replaceAll("−", "-")) + nudge;
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const isName = heading.classList.contains("name");
  const before = heading.getAttribute("aria-sort");
  const sign = (before ? before === "descending" : isName) ? 1 : -1;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const keyed = Array.from(body.rows, (row) => {
    const text = row.cells[heading.cellIndex].textContent;
    return [isName ? text : numberIn(text), row];
  });
  keyed.sort(([a], [b]) =>
    isName ? sign * collator.compare(a, b) : isNaN(a) - isNaN(b) || sign * (a - b) || 0);
  body.replaceChildren(...keyed.map(([, row]) => row));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const button of document.querySelectorAll("table.sortable th button")) {
  button.addEventListener("click", () => sortBy(button.parentNode));
}
