(() => {
  "use strict";
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");

  // Plotly knows no CSS variables, and a saved SVG must stand alone.
  const themed = (value) => {
    const style = getComputedStyle(root);
    return JSON.parse(JSON.stringify(value), (key, item) => {
      const variable = /color$/.test(key) && /^var\((--[\w-]+)\)$/.exec(item);
      return variable ? style.getPropertyValue(variable[1]).trim() : item;
    });
  };

  const axis = {
    automargin: true,
    zeroline: false,
    gridcolor: "var(--rule)",
    linecolor: "var(--muted)",
    exponentformat: "none",
    separatethousands: true,
    ticklabelstandoff: 6,
    title: { standoff: 10, font: { size: 12, color: "var(--muted)" } },
  };
  const template = {
    layout: {
      paper_bgcolor: "var(--paper)",
      plot_bgcolor: "var(--paper)",
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "var(--ink)" },
      margin: { l: 20, r: 20, t: 12, b: 48 },
      hovermode: "closest",
      legend: { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top" },
      xaxis: { ...axis, showline: true, minorloglabels: "complete" },
      yaxis: axis,
      shapedefaults: {
        type: "rect",
        layer: "below",
        fillcolor: "var(--shade)",
        line: { width: 0 },
        label: { font: { size: 11, color: "var(--muted)" } },
      },
    },
  };

  const charts = [...document.querySelectorAll("figure")].map((figure) => {
    const plot = figure.querySelector(".plot");
    const choice = figure.querySelector("select");
    let views;
    const draw = async () => {
      views ??= JSON.parse(figure.querySelector("script").textContent);
      const view = views[choice.selectedIndex];
      const { data, layout } = themed({ data: view.data, layout: { ...view.layout, template } });
      plot.style.height = `${layout.height}px`;
      await Plotly.react(plot, data, layout, { displayModeBar: false, responsive: true });
      figure.dataset.drawn = root.dataset.theme;
    };
    choice.addEventListener("change", draw);
    figure.querySelector("button").addEventListener("click", () => {
      const name = `${figure.querySelector("h3").textContent} ${choice.value}`;
      const filename = name.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
      const size = { width: plot.clientWidth, height: plot.clientHeight };
      Plotly.downloadImage(plot, { format: "svg", filename, ...size });
    });
    return draw;
  });

  const setTheme = async (dark) => {
    root.dataset.theme = dark ? "dark" : "light";
    // One at a time, so that the page can be read while the lower charts are drawn.
    for (const draw of charts) {
      await draw();
      await new Promise((resolve) => setTimeout(resolve));
    }
  };
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  document.getElementById("theme").addEventListener("click", () => {
    setTheme(root.dataset.theme !== "dark");
  });
  setTheme(prefersDark.matches);
})();
