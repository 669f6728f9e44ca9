(() => {
  "use strict";
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const looks = JSON.parse(document.getElementById("looks").textContent);

  // `ast` has Vega interpret its expressions, since the page's policy forbids eval.
  const embed = (element, figure, look, width) => {
    const view = { ...look.view, continuousWidth: width, discreteWidth: width };
    const spec = { ...structuredClone(figure), config: { ...look, view } };
    return vegaEmbed(element, spec, { mode: "vega-lite", renderer: "svg", actions: false, ast: true });
  };

  const charts = [...document.querySelectorAll("figure")].map((figure) => {
    const plot = figure.querySelector(".plot");
    const choice = figure.querySelector("select");
    let views;
    const draw = async () => {
      views ??= JSON.parse(figure.querySelector("script").textContent);
      await embed(plot, views[choice.selectedIndex], looks.page, figure.clientWidth).catch(console.error);
      figure.dataset.drawn = choice.value;
    };
    choice.addEventListener("change", draw);
    figure.querySelector("button").addEventListener("click", async () => {
      const name = `${figure.querySelector("h3").textContent} ${choice.value}`;
      const width = looks.file.view.continuousWidth;
      const { view } = await embed(document.createElement("div"), views[choice.selectedIndex], looks.file, width);
      const link = document.createElement("a");
      link.href = await view.toImageURL("svg");
      link.download = `${name.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-")}.svg`;
      link.click();
    });
    return draw;
  });

  const setTheme = (dark) => (root.dataset.theme = dark ? "dark" : "light");
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  document.getElementById("theme").addEventListener("click", () => {
    setTheme(root.dataset.theme !== "dark");
  });

  (async () => {
    // One at a time, so that the page can be read while the lower charts are drawn.
    for (const draw of charts) {
      await draw();
      await new Promise((resolve) => setTimeout(resolve));
    }
  })();
})();
