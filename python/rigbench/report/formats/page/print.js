// Makes the whole page ready for paper, and puts it back afterwards.

const PAPER_WIDTH = 690; // In pixels, between the margins of A4. Letter is wider.
const LEAST_TABLE_ZOOM = 0.64; // Before a table gets smaller, it wraps its text and then its numbers.
let isPrinting = false;
let foldedBefore = [];

function fitToPaper(table) {
  const zoomFor = (width) => {
    table.style.width = width;
    return PAPER_WIDTH / table.offsetWidth;
  };
  let zoom = zoomFor("max-content");
  if (zoom < LEAST_TABLE_ZOOM) {
    table.classList.toggle("wraps", zoomFor("min-content") < LEAST_TABLE_ZOOM);
    zoom = Math.min(LEAST_TABLE_ZOOM, zoomFor("min-content"));
  }
  table.style.width = "";
  table.style.setProperty("--fits-paper", zoom);
}

function watchPrinting() {
  // Vega waits only for promises, so the charts are drawn before the browser goes on to print.
  addEventListener("beforeprint", () => {
    if (isPrinting) return;
    isPrinting = true;
    document.body.classList.add("printing");
    foldedBefore = folds.filter((fold) => !fold.open);
    for (const fold of foldedBefore) fold.open = true;
    for (const table of document.querySelectorAll(".table:not([hidden]) table")) fitToPaper(table);
    for (const chart of charts) {
      chart.printWidth = PAPER_WIDTH;
      chart.draw();
    }
  });
  addEventListener("afterprint", () => {
    for (const fold of foldedBefore) fold.open = false;
    for (const table of document.querySelectorAll(".wraps")) table.classList.remove("wraps");
    for (const chart of charts) chart.printWidth = null;
    document.body.classList.remove("printing");
    isPrinting = false;
    requestAnimationFrame(drawNearCharts);
  });
}
