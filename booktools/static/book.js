// What the theme leaves undone: Plotly figures, copying one helper, and some care for phones.
window.PlotlyConfig = { MathJaxConfig: "local" };

// Draws the Plotly figures in the page's theme.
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
  const config = { responsive: true, displayModeBar: false, scrollZoom: false };
  for (const box of document.querySelectorAll(".plotly-figure")) {
    box.dataset.figure ??= box.querySelector("script").textContent;
    const figure = JSON.parse(box.dataset.figure);
    box.setAttribute("role", "img");
    box.setAttribute("aria-label", figure.layout.meta.alt);
    // A drag never zooms a flat figure. It still turns one in three dimensions.
    if (!figure.data.some((trace) => trace.type?.endsWith("3d"))) figure.layout.dragmode = false;
    Plotly.react(box, figure.data, { ...figure.layout, template: { layout } }, config);
  }
}

// Plotly cancels the touches that it sees, and with them the page's scrolling.
function letSwipesScroll() {
  for (const box of document.querySelectorAll(".plotly-figure")) {
    for (const type of ["touchstart", "touchmove"]) {
      const keep = (event) => (event.preventDefault = () => {});
      box.addEventListener(type, keep, { capture: true, passive: true });
    }
  }
}

// A printout with no columns to keep is sentences, which should wrap to a phone.
function wrapSentences() {
  for (const printout of document.querySelectorAll(".cell_output .stream pre")) {
    printout.classList.toggle("sentences", !/ {2}\S/.test(printout.textContent));
  }
}

// Says so above a table or a printout that is wider than the page, for as long as it is.
function markWideContent() {
  const scrollers = ".pst-scrollable-table-container, .cell_output :is(.text_html, .highlight)";
  for (const box of document.querySelectorAll(scrollers)) {
    const hint = document.createElement("p");
    Object.assign(hint, { className: "scroll-hint", hidden: true, ariaHidden: "true" });
    hint.textContent = "scroll sideways for more →";
    box.before(hint);
    const scroller = box.querySelector("pre") ?? box;
    new ResizeObserver(() =>
      requestAnimationFrame(() => {
        hint.hidden = [box, scroller].every((part) => part.scrollWidth <= part.clientWidth + 4);
      }),
    ).observe(box);
  }
}

function closeDrawersOnChoice() {
  for (const drawer of document.querySelectorAll("dialog[id$='-sidebar-modal']")) {
    drawer.addEventListener("click", (event) => event.target.closest("a[href]") && drawer.close());
  }
}

function copyHelpers() {
  const answer = (text) => (event) => {
    event.trigger.textContent = text;
    setTimeout(() => (event.trigger.textContent = "Copy"), 2000);
  };
  new ClipboardJS(".copy-helper").on("success", answer("Copied")).on("error", answer("Failed"));
}

// A search result quotes the page's text: not its TeX, its code or its table of contents.
function tidyExcerpts() {
  // Opened from a disk, one page may not read another, so there is nothing to quote.
  if (location.protocol === "file:") DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = false;
  const toText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    const noise = ".onlyprint, .cell, .run-note, .bd-header-article, .bd-sidebar-secondary, footer";
    page.querySelectorAll(noise).forEach((part) => part.remove());
    for (const math of page.querySelectorAll(".math")) {
      const tex = math.textContent.trim().slice(2, -2);
      math.textContent = /[\\_^{]/.test(tex) ? "…" : tex;
    }
    return toText(page.documentElement.outerHTML, anchor);
  };
}

// Sphinx drops the dashes of a flag, and looks for its words. Its manual is to come first.
function rankFlags() {
  if (!/(^|\s)--\w/.test(new URLSearchParams(location.search).get("q") ?? "")) return;
  Scorer.score = ([page, , , , score]) => score + (page.endsWith("command-line") ? 100 : 0);
}

document.addEventListener("DOMContentLoaded", () => {
  letSwipesScroll();
  wrapSentences();
  markWideContent();
  closeDrawersOnChoice();
  copyHelpers();
  tidyExcerpts();
  rankFlags();
  // The theme loads the search on every page, so Sphinx takes each for the page of results.
  if (!location.pathname.endsWith("/search.html")) SphinxHighlight.highlightSearchWords();
  // Without this, a browser may show the notebook as text.
  document.querySelector(".btn-download-notebook-button")?.setAttribute("download", "");
});

window.addEventListener("load", () => {
  drawFigures();
  new MutationObserver(drawFigures).observe(document.documentElement, {
    attributeFilter: ["data-theme"],
  });
});
