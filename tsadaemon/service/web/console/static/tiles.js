// With no bundle there is no network to draw, so each PMU gets a tile. It is marked as a network is.

import { h, note, showIfChanged } from "./dom.js";
import { sign } from "./signs.js";
import { NONE } from "./words.js";

export function tiles() {
  const list = h("ul", { class: "tiles", tabindex: 0, "aria-label": "PMUs" });
  const tile = ([name, { text, abnormal, silent, ill }]) =>
    h(
      "li",
      { class: silent ? "silent" : abnormal || ill ? "abnormal" : null, title: ill || null },
      h("span", {}, name),
      h("strong", {}, silent ? [sign("blind"), "silent"] : [ill && sign("degraded"), text ?? NONE]),
    );
  return {
    element: h(
      "div",
      { class: "network" },
      h("div", { class: "stage" }, list),
      h("footer", {}, note("With no bundle for these PMUs, 1 pu is each one's usual voltage.")),
    ),
    mark({ of, pmus }) {
      const marked = pmus.map((name) => [name, of(name)]);
      showIfChanged(list, marked, () => marked.map(tile));
    },
  };
}
