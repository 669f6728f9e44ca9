// Charts, each drawn when it comes near the window, and again when its view or its width changes.

const LEAST_CHART_WIDTH = 360; // A narrower window gets this picture, scaled down.

// `ast` has Vega interpret its expressions, since the page's policy forbids eval.
const EMBEDDING = { mode: "vega-lite", renderer: "svg", actions: false, defaultStyle: false, ast: true };
let viewClass;

// Vega only logs an error that it meets while it draws, and leaves a picture with parts missing.
async function viewThatKeepsErrors() {
  // The bundle does not export the class, so it is taken from an empty view.
  const { view, finalize } = await vegaEmbed(create("div"), {}, { ...EMBEDDING, mode: "vega" });
  finalize();
  return class extends view.constructor {
    error(error) {
      this.firstError ??= error;
      return super.error(error);
    }
  };
}

async function embed(element, json, look, width) {
  const config = {
    ...look,
    view: { ...look.view, continuousWidth: width, discreteWidth: width },
    params: look.params.map((param) => (param.name === "room" ? { ...param, value: width } : param)),
  };
  const options = { ...EMBEDDING, viewClass: await (viewClass ??= viewThatKeepsErrors()) };
  const embedded = await vegaEmbed(element, { ...JSON.parse(json), config }, options);
  if (!embedded.view.firstError) return embedded;
  embedded.finalize();
  throw embedded.view.firstError;
}

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).text()).split("\n");
}

class Chart {
  printWidth = null;
  #furtherViews;
  #wanted;
  #drawing;
  #embedded;

  constructor(element) {
    this.element = element;
    this.figure = element.querySelector("figure");
    this.plot = element.querySelector(".plot");
    this.menu = element.querySelector("select");
    this.title = element.querySelector("h3").textContent;
    this.menu.addEventListener("change", () => this.choose(this.menu.selectedIndex));
    this.figure.querySelector("button").addEventListener("click", () => this.#save());
  }

  get isNear() {
    const { top, bottom } = this.plot.getBoundingClientRect();
    return bottom > -innerHeight / 2 && top < 1.5 * innerHeight;
  }

  choose(view) {
    this.view = this.menu.selectedIndex = view;
    for (const part of this.element.querySelectorAll("[data-of-view]")) {
      part.hidden = Number(part.dataset.ofView) !== view;
    }
    this.element.querySelector(".view-name").textContent = `${this.menu.value} (view ${view + 1} of ${this.menu.length})`;
    this.plot.setAttribute("aria-label", `${this.title}: ${this.menu.value}`);
    if (this.#wanted) this.draw();
    else if (view) this.#json(); // Printing cannot wait for a view to be unpacked.
  }

  async #json(view = this.view) {
    const [first, further] = this.figure.querySelectorAll("script");
    return view ? (await (this.#furtherViews ??= unpack(further.textContent)))[view - 1] : first.textContent;
  }

  draw() {
    const width = this.printWidth ?? Math.max(LEAST_CHART_WIDTH, this.plot.clientWidth);
    const wanted = `${this.view} ${width}`;
    if (wanted !== this.#wanted) {
      this.#wanted = wanted;
      delete this.figure.dataset.drawn;
      this.#drawing = this.#drawAt(width, wanted);
    }
    return this.#drawing;
  }

  // Off the page, so that the old picture keeps its place until the new one is ready.
  async #drawAt(width, wanted) {
    const picture = create("div");
    const drawing = this.#json().then((json) => embed(picture, json, settings.looks.page, width));
    const embedded = await drawing.catch((error) => {
      console.error(error);
      const textContent = `The chart “${this.title}” could not be drawn (${error}). The tables have the run's numbers.`;
      picture.replaceChildren(create("p", { className: "undrawn", textContent }));
    });
    if (wanted !== this.#wanted) return embedded?.finalize();
    this.#embedded?.finalize();
    this.#embedded = embedded;
    if (embedded && this.figure.dataset.leadsTo) this.#linkMarks(embedded.view);
    this.plot.replaceChildren(picture);
    this.plot.setAttribute("role", embedded ? "img" : "status");
    this.figure.querySelector("button").hidden = !embedded;
    this.figure.dataset.drawn = this.menu.value;
  }

  #linkMarks(view) {
    const part = document.getElementById(this.figure.dataset.leadsTo);
    const columns = JSON.parse(this.figure.dataset.columns);
    const cellsOf = (item) => {
      const cells = columns.map((column) => item?.datum?.[column]);
      return cells.every((cell) => cell != null) ? cells.map(String) : null;
    };
    view.addEventListener("pointermove", (_, item) => this.plot.classList.toggle("leads", !!cellsOf(item)));
    view.addEventListener("click", (_, item) => {
      const cells = cellsOf(item);
      if (!cells) return;
      if (tablesWithRow(part, cells).length) follow(part, { cells }, this.plot);
      else this.element.querySelector(".hint").textContent = `The page has no row for ${cells.join(", ")}.`;
    });
  }

  async #save() {
    const look = settings.looks.file;
    const name = [...new Set([this.title, this.menu.value])].join(" ");
    const embedded = await embed(create("div"), await this.#json(), look, look.view.continuousWidth);
    const download = `${name.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-") ?? "chart"}.svg`;
    create("a", { href: await embedded.view.toImageURL("svg"), download }).click();
    embedded.finalize();
  }
}

const charts = [...document.querySelectorAll(".chart")].map((element) => new Chart(element));

async function drawNearCharts() {
  for (const chart of charts) if (chart.isNear) await chart.draw();
}

function watchCharts() {
  const approaching = new IntersectionObserver(drawNearCharts, { rootMargin: "45% 0px" });
  for (const chart of charts) approaching.observe(chart.plot);
  let timer;
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(drawNearCharts, 100);
  });
}
