// Makes the whole page ready for paper, and puts it back afterwards.

const PAPER_WIDTH = 690; // In pixels, between the margins of A4. Letter is wider.
const LEAST_TABLE_ZOOM = 0.62; // A table that would be smaller wraps its numbers' intervals first.
let isPrinting = false;
let foldedBefore = [];

function fitToPaper(table) {
  const zoom = () => PAPER_WIDTH / table.offsetWidth;
  table.classList.add("narrowest");
  table.classList.toggle("wraps", zoom() < LEAST_TABLE_ZOOM);
  table.style.setProperty("--fits-paper", zoom());
  table.classList.remove("narrowest");
}

function watchPrinting() {
  // Vega waits only for promises, so the charts are drawn before the browser goes on to print.
  addEventListener("beforeprint", () => {
    if (isPrinting) return;
    isPrinting = true;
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
    isPrinting = false;
    requestAnimationFrame(drawNearCharts);
  });
}
