// Printing. A browser lays the page out for paper without telling a chart of its new size. So the page takes on
// the paper's layout just before, and its charts are drawn again in that.

const drawers = new WeakMap();

/** `draw(onPaper)` is called once `element` is on the page, when its width changes, and around printing. */
export function redrawWhenResized(element, draw) {
  let width = 0;
  element.classList.add("redrawn");
  drawers.set(element, draw);
  new ResizeObserver(() => {
    if (element.offsetWidth === width) return;
    width = element.offsetWidth;
    requestAnimationFrame(() => draw(document.documentElement.classList.contains("paper")));
  }).observe(element);
}

function lay(onPaper) {
  document.documentElement.classList.toggle("paper", onPaper);
  for (const element of document.querySelectorAll(".redrawn")) drawers.get(element)(onPaper);
}

addEventListener("beforeprint", () => lay(true));
addEventListener("afterprint", () => lay(false));
