// The report file's entry: the event view, from the data inside the file.

import { eventView } from "./event.js";

const { grid, events } = JSON.parse(document.getElementById("data").textContent);
for (const { event, view, explanation } of events) {
  const drawn = eventView(event, view, grid, { explanation });
  document.getElementById("view").append(drawn.element);
  drawn.draw();
}
