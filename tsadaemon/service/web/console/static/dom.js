// Makes elements. Whatever is not an element becomes text: nothing here or elsewhere parses HTML.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return show(element, children);
}

export const h = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function show(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const identity = (control) =>
  `${control.tagName} ${control.dataset.key ?? control.getAttribute("href") ?? control.textContent}`;

/** If a control has lost the focus by being redrawn, the focus goes to its like under `parent`. */
export function refocus(parent, control) {
  if (control === document.activeElement) return;
  const like = [...parent.querySelectorAll(control.tagName)].find((one) => identity(one) === identity(control));
  like?.focus({ preventScroll: true });
}

/** How much larger than usual everything is drawn, as on a wall display. */
export const magnification = () => parseFloat(getComputedStyle(document.documentElement).fontSize) / 16;

const shown = new WeakMap();

/** Redraws only when `data` has changed, so that selection and screen readers are left in peace. Focus is kept. */
export function showIfChanged(element, data, draw) {
  const key = JSON.stringify([data]);
  if (shown.get(element) === key) return;
  shown.set(element, key);
  const focused = document.activeElement;
  show(element, draw());
  refocus(element, focused);
}

export const panel = (kind, title, aside, ...children) =>
  h("section", { class: `panel ${kind}` }, h("header", {}, h("h2", {}, title), aside), children);

export const note = (...text) => h("p", { class: "note" }, text);

export const table = (headings, rows) =>
  h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        headings.map((heading) => h("th", { scope: "col" }, heading)),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map((cells) =>
        h(
          "tr",
          {},
          cells.map((cell, k) => h("td", { "data-label": headings[k] }, cell)),
        ),
      ),
    ),
  );
