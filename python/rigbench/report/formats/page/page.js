// Starts the page. html.py joins the scripts of this folder into one, with this one last.

function watchTheme() {
  const { dataset } = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  if (history.state?.theme) dataset.chosenTheme = history.state.theme;
  prefersDark.addEventListener("change", () => {
    dataset.theme = dataset.chosenTheme ?? (prefersDark.matches ? "dark" : "light");
  });
  document.querySelector(".theme").addEventListener("click", () => {
    dataset.theme = dataset.chosenTheme = dataset.theme === "dark" ? "light" : "dark";
  });
}

watchTheme();
restore(history.state);
watchCharts();
watchNavigation();
watchPrinting();
