// Does what a reader would in each frame of test_browser.py, and writes down what it sees.
function unitsIn(frame) {
  const section = frame.document.querySelector("#units"), table = section.querySelector("table");
  const headings = Array.from(table.tHead.rows[0].cells);
  const place = (name) => headings.findIndex((cell) => cell.textContent === name);
  const set = (control, value) => (control.value = value, control.dispatchEvent(new Event("input")));
  const visible = () => Array.from(table.tBodies[0].rows).filter((row) => row.offsetHeight);
  const column = (k) => visible().map((row) => row.cells[k].dataset.full ?? row.cells[k].textContent);
  return {
    section, table, headings, visible, column, scroll: table.parentNode,
    sort: (name) => (headings[place(name)].querySelector("button").click(), column(place(name))),
    search: (text) => (set(section.querySelector("input"), text), column(0)),
    choose: (k, text) => set(section.querySelectorAll("select")[k], text),
  };
}

function onPaper() {
  for (const rule of paper.document.styleSheets[0].cssRules) {
    if (rule.media?.mediaText === "print") rule.media.mediaText = "all";
  }
  const { section, table, scroll, headings } = unitsIn(paper);
  const cells = Array.from(paper.document.querySelectorAll("td, th, img"));
  return {
    rightEdge: Math.max(...cells.map((cell) => cell.getBoundingClientRect().right)),
    clipped: scroll.scrollHeight - scroll.clientHeight,
    headings: headings.filter((cell) => cell.offsetWidth && cell.innerText).length,
    controls: Array.from(section.querySelectorAll("input, select")).filter((c) => c.offsetWidth).length,
    longName: paper.getComputedStyle(table.querySelector("[data-full]"), "::after").content,
  };
}

onload = () => {
  const odd = unitsIn(awkward), units = unitsIn(phone), seen = {};
  seen.title = awkward.document.title;
  seen.images = Array.from(awkward.document.images, (image) => image.naturalWidth);
  seen.fetched = awkward.performance.getEntriesByType("resource").map((entry) => entry.name);
  seen.overflow = [awkward, phone].map(({ document: { documentElement: root } }) => root.scrollWidth - root.clientWidth);
  seen.brightness = [awkward, phone].map((frame) => {
    const style = frame.getComputedStyle(frame.document.body);
    return [style.backgroundColor, style.color].map((colour) => +colour.match(/\d+/g)[1]);
  });
  seen.names = odd.sort("name");
  seen.foundByAccent = odd.search("SAO");

  units.scroll.scrollIntoView();
  units.scroll.scrollLeft = 1e4;
  seen.scrolledRight = units.scroll.scrollLeft;
  const name = units.visible()[0].cells[0], box = name.getBoundingClientRect();
  seen.firstName = [box.left, box.right, name.contains(phone.document.elementFromPoint(box.left + 9, box.top + 9))];

  units.scroll.scrollTop = 500;
  seen.scrolledDown = [units.scroll.scrollTop];
  seen.down = units.sort("Shrunk");
  seen.scrolledDown.push(units.scroll.scrollTop);
  seen.up = units.sort("Shrunk");
  seen.moved = units.sort("Moved by");
  seen.verdicts = units.sort("Verdict");

  const button = units.table.querySelector("[data-full] button");
  seen.longName = [button.textContent, ...[1, 2].map(() => (button.click(), button.textContent))];
  seen.foundByMiddle = units.search("holdout mobile");
  seen.foundNothing = [units.search("nobody"), units.section.querySelector("output").value];
  units.search("");
  units.choose(0, "scale 5");
  seen.oneGroup = units.column(1);
  seen.groupAndSearch = units.search("holdout");
  units.search("");
  units.choose(1, "clearly above");
  seen.oneVerdict = units.column(0);
  [0, 1].forEach((k) => units.choose(k, "all"));
  seen.afterClearing = units.visible().length;
  seen.paper = onPaper();
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
