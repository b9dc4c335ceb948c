const fullText = (cell) => cell.dataset.full ?? cell.textContent;

// Numbers are sorted as they are shown: an interval by its lower end, and blanks last.
function numberIn(text) {
  const nudge = { ">": 0.5, "<": -0.5 }[text[0]] ?? 0;
  const verdict = { "clearly above": 1, "not clear": 0, "not picked": 0, "clearly below": -1 }[text];
  return verdict ?? parseFloat(text.replace(/[,<>×]/g, "").replaceAll("−", "-")) + nudge;
}

const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const isName = heading.classList.contains("name");
  const before = heading.getAttribute("aria-sort");
  const sign = (before ? before === "descending" : isName) ? 1 : -1;
  const keyed = Array.from(body.rows, (row) => {
    const text = fullText(row.cells[heading.cellIndex]);
    return [isName ? text : numberIn(text), row];
  });
  keyed.sort(([a], [b]) =>
    isName ? sign * collator.compare(a, b) : isNaN(a) - isNaN(b) || sign * (a - b) || 0);
  body.replaceChildren(...keyed.map(([, row]) => row));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  heading.closest(".scroll").scrollTop = 0;
}

// A search ignores case and accents, and finds the rows whose names have all of its words.
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

function connect(controls) {
  const scroll = controls.nextElementSibling, rows = Array.from(scroll.querySelector("tbody").rows);
  const search = controls.querySelector("input"), menus = [...controls.querySelectorAll("select")];
  const names = rows.map((row) => folded(Array.from(row.querySelectorAll(".name"), fullText).join(" ")));
  const valueFor = (menu, row) => fullText(row.cells[menu.dataset.column]);
  const choices = menus.map((menu) => [...new Set(rows.map((row) => valueFor(menu, row)))].sort(collator.compare));
  menus.forEach((menu, k) => menu.append(...choices[k].map((text) => new Option(text))));
  const filter = () => {
    const words = folded(search.value).split(/\s+/);
    rows.forEach((row, at) => {
      row.hidden = !words.every((word) => names[at].includes(word)) || menus.some(
        (menu, k) => menu.selectedIndex && choices[k][menu.selectedIndex - 1] !== valueFor(menu, row));
    });
    const count = rows.filter((row) => !row.hidden).length;
    controls.querySelector("output").value = count === rows.length ? "" :
      `Showing ${count.toLocaleString("en")} of the ${rows.length.toLocaleString("en")} listed`;
    scroll.scrollTop = 0;
  };
  for (const control of [search, ...menus]) control.addEventListener("input", filter);
  controls.hidden = false;
}

document.querySelectorAll(".controls").forEach(connect);
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentNode));
}
for (const button of document.querySelectorAll("td[data-full] button")) {
  const short = button.textContent, full = button.title = button.parentNode.dataset.full;
  button.addEventListener("click", () => button.textContent = button.textContent === short ? full : short);
}
