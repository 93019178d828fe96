// Draws the Plotly figures in the page's theme, and again when the theme changes.
window.PlotlyConfig = { MathJaxConfig: "local" };

function drawFigures() {
  const ink = getComputedStyle(document.body).color;
  const axis = { gridcolor: "#8885", zerolinecolor: "#888", showbackground: false };
  const layout = {
    font: { color: ink },
    paper_bgcolor: "#0000",
    plot_bgcolor: "#0000",
    xaxis: { ...axis, automargin: true },
    yaxis: { ...axis, automargin: true },
    scene: { xaxis: axis, yaxis: axis, zaxis: axis },
  };
  for (const box of document.querySelectorAll(".plotly-figure")) {
    box.dataset.figure ??= box.querySelector("script").textContent;
    const figure = JSON.parse(box.dataset.figure);
    box.setAttribute("role", "img");
    box.setAttribute("aria-label", figure.layout.meta.alt);
    const config = { responsive: true, displayModeBar: false };
    Plotly.react(box, figure.data, { ...figure.layout, template: { layout } }, config);
  }
}

window.addEventListener("load", () => {
  drawFigures();
  new MutationObserver(drawFigures).observe(document.documentElement, {
    attributeFilter: ["data-theme"],
  });
});
