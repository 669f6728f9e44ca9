// Tables that sort by a column, and filter by typed words or by the cells that a link names.

const SORTS_FROM_ROWS = 3;
const FILTERS_FROM_ROWS = 13;

function create(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// "gpu1" finds gpu1 alone where there is one, and otherwise whatever contains it.
function matcher(word, lines) {
  const literal = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const whole = new RegExp(`(?<![\\p{L}\\p{N}]|\\d[.,])${literal}(?![\\p{L}\\p{N}]|[.,]\\d)`, "u");
  const isWhole = /\d$/.test(word) && lines.some((line) => whole.test(line));
  return isWhole ? (line) => whole.test(line) : (line) => line.includes(word);
}

class Table {
  static UNTOUCHED = { words: "", cells: [], column: null, direction: 1 };
  state = Table.UNTOUCHED;
  #texts;

  constructor(element) {
    this.element = element;
    this.scroller = element.querySelector(".scrolls");
    this.body = element.querySelector("tbody");
    this.rows = [...this.body.rows];
    this.headings = [...element.querySelectorAll("th:not(.links)")];
    if (this.rows.length >= SORTS_FROM_ROWS) this.#addSorting();
    this.#addFilter();
  }

  get texts() {
    const shown = (row) => [...row.cells].slice(0, this.headings.length).map((cell) => cell.textContent);
    const read = (row) => shown(row).concat(row.dataset.name ?? []).map((text) => text.trim());
    return (this.#texts ??= this.rows.map(read));
  }

  hasRow(cells) {
    return this.texts.some((row) => cells.every((cell) => row.includes(cell.trim())));
  }

  update(change) {
    const before = this.state;
    const now = (this.state = { ...before, ...change });
    const differs = (key) => JSON.stringify(before[key]) !== JSON.stringify(now[key]);
    if (this.input.value !== now.words) this.input.value = now.words;
    if (differs("column") || differs("direction")) this.#sort();
    if (differs("words") || differs("cells")) this.#filter();
  }

  #addSorting() {
    this.headings.forEach((heading, column) => {
      const button = create("button", { type: "button", title: "Sort by this column" });
      button.append(...heading.childNodes);
      heading.append(button);
      // Ascending, descending, and back to the report's own order.
      button.addEventListener("click", () => {
        if (this.state.column !== column) this.update({ column, direction: 1 });
        else this.update(this.state.direction > 0 ? { direction: -1 } : { column: null, direction: 1 });
      });
    });
  }

  #addFilter() {
    const isSmall = this.rows.length < FILTERS_FROM_ROWS;
    const title = this.element.querySelector("summary")?.textContent ?? "the table";
    this.input = create("input", { type: "search", placeholder: "Filter rows", autocomplete: "off", hidden: isSmall });
    this.input.setAttribute("aria-label", `Filter the rows of ${title}`);
    this.input.addEventListener("input", () => this.update({ words: this.input.value }));
    this.status = create("span", { role: "status" });
    const clear = create("button", { type: "button", textContent: "Show all rows" });
    clear.addEventListener("click", () => {
      if (this.state.cells.length) clearLinkedRows();
      this.update({ words: "" });
      this.scroller.focus({ preventScroll: true });
    });
    this.bar = create("div", { className: isSmall ? "filter small" : "filter" });
    this.bar.append(this.input, this.status, clear);
    this.scroller.before(this.bar);
    this.#count(this.rows.length, []);
  }

  #sort() {
    const { column, direction } = this.state;
    const order = column === null ? this.rows.keys() : sortedIndices(this.texts.map((row) => row[column]), direction);
    this.body.replaceChildren(); // Taking the rows out one by one is slow in a long table.
    this.body.append(...Array.from(order, (at) => this.rows[at]));
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[column]?.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    this.scroller.scrollTop = 0;
  }

  #filter() {
    const { cells } = this.state;
    const words = this.state.words.split(/\s+/).filter(Boolean);
    const lines = this.texts.map((row) => row.join(" ").toLowerCase());
    const matchers = words.map((word) => matcher(word.toLowerCase(), lines));
    this.rows.forEach((row, at) => {
      const isLinked = cells.every((cell) => this.texts[at].includes(cell.trim()));
      row.hidden = !(isLinked && matchers.every((matches) => matches(lines[at])));
    });
    this.#count(this.rows.filter((row) => !row.hidden).length, [...cells, ...words]);
    this.scroller.scrollTop = 0;
  }

  #count(shown, terms) {
    const [some, all] = [shown, this.rows.length].map((n) => n.toLocaleString("en"));
    const which = terms.map((term) => `“${term}”`).join(" and ");
    this.status.textContent = terms.length ? `Showing ${some} of ${all} rows, with ${which}` : `${all} rows`;
    this.element.classList.toggle("filtered", terms.length > 0);
  }
}

const tables = [...document.querySelectorAll(".table")].map((element) => new Table(element));

// One link may filter all the tables of a section, so its filter is also lifted from all at once.
function clearLinkedRows() {
  for (const table of tables) table.update({ cells: [] });
}

function tablesWithRow(part, cells) {
  return tables.filter((table) => part.contains(table.element) && table.hasRow(cells));
}
