// Follows links, and keeps what the reader chose in the browser's history, for Back and reload.

const folds = [...document.querySelectorAll("details")];
// The reader's place is kept by these and not in pixels, since charts grow when they are drawn.
const landmarks = [...document.querySelectorAll("header, section > *, .plot, main a")];
let isMoving = false;

function snapshot(from) {
  const topmost = landmarks.find((one) => one.tagName !== "A" && one.getBoundingClientRect().top >= 0);
  const landmark = from ?? topmost ?? landmarks.findLast((one) => one.parentElement.tagName === "SECTION");
  return {
    shape: pageShape(),
    theme: document.documentElement.dataset.chosenTheme,
    views: charts.map((chart) => chart.view),
    tables: tables.map((table) => table.state),
    open: folds.map((fold) => fold.open),
    landmark: landmarks.indexOf(landmark),
    top: landmark?.getBoundingClientRect().top,
  };
}

// A report that was written again may have other parts, which an old state does not fit.
function pageShape() {
  const parts = [...charts.map((one) => [one.element.id, one.menu.length]), ...tables.map((one) => [one.element.id, one.headings.length])];
  return `${parts} ${folds.length} ${landmarks.length}`;
}

function record(method, state, address) {
  try {
    history[method](state, "", address);
  } catch {
    // A sandboxed frame has no history, and Safari limits how often it changes.
  }
}

function remember() {
  if (!isMoving && !isPrinting) record("replaceState", snapshot());
}

// `scroll` runs again once the charts around the new place have their heights.
async function moveTo(scroll) {
  isMoving = true;
  scroll();
  await drawNearCharts();
  scroll();
  isMoving = false;
}

async function restore(state) {
  const fits = state?.shape === pageShape();
  charts.forEach((chart, at) => chart.choose(fits ? state.views[at] : (chart.view ?? 0)));
  if (!fits) {
    const part = partAt(location.hash);
    return part && show(part, {});
  }
  tables.forEach((table, at) => table.update(state.tables[at]));
  folds.forEach((fold, at) => (fold.open = state.open[at]));
  const landmark = landmarks[state.landmark];
  if (!landmark) return;
  if (landmark.tagName === "A") {
    landmark.scrollIntoView({ block: "nearest" }); // It may be far down a table that scrolls.
    landmark.focus({ preventScroll: true });
  }
  await moveTo(() => scrollBy(0, landmark.getBoundingClientRect().top - state.top));
}

function partAt(hash) {
  const parts = document.querySelectorAll("main [id]");
  return [...parts].find((part) => hash === `#${encodeURI(part.id)}`);
}

async function show(part, { view, cells }) {
  if (cells) {
    clearLinkedRows();
    const having = tablesWithRow(part, cells);
    for (const table of having) table.update({ cells, words: "" });
    part = having[0]?.element ?? part;
  } else {
    tables.find((table) => table.element === part)?.update({ cells: [], words: "" });
  }
  view ??= part.dataset.ofView;
  if (view !== undefined) charts.find((chart) => chart.element.contains(part)).choose(Number(view));
  if (part.tagName === "DETAILS") part.open = true;
  document.getElementById("vg-tooltip-element")?.classList.remove("visible");
  part.tabIndex = -1;
  part.focus({ preventScroll: true });
  await moveTo(() => part.scrollIntoView());
  remember();
}

function follow(part, choice, from) {
  record("replaceState", snapshot(from));
  record("pushState", null, `#${part.id}`);
  return show(part, choice);
}

function watchNavigation() {
  history.scrollRestoration = "manual";
  addEventListener("popstate", (event) => restore(event.state));
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const { view, cells } = link.dataset;
    follow(partAt(link.hash), { view, cells: cells && JSON.parse(cells) }, link.closest("main") && link);
  });
  for (const type of ["click", "input", "change"]) document.addEventListener(type, remember);
  document.addEventListener("toggle", remember, true);
  let timer;
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(remember, 150);
  });
}
