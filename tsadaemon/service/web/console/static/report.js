// The report file's entry: the event view, from the data inside the file.

import { eventView } from "./event.js";

const { grid, events } = JSON.parse(document.getElementById("data").textContent);
for (const { event, view, explanation } of events)
  document.getElementById("view").append(eventView(event, view, grid, { explanation }));
