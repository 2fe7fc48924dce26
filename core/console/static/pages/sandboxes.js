// The team's sandboxes.

import { get } from "../client/api.js";
import { onChange } from "../client/events.js";
import { keepFresh } from "../client/fresh.js";
import { h, put } from "../widgets/dom.js";
import { errorNotice } from "../widgets/feedback.js";
import { duration, relative, size } from "../widgets/format.js";
import { badge, chips, empty, filterBox, heading, muted } from "../widgets/parts.js";
import { table } from "../widgets/table.js";
import { howToConnect } from "./connect.js";
import { actionsFor } from "./sandbox/actions.js";
import { createSandbox } from "./sandbox/create.js";
import { labelsOf, linkTo } from "./sandbox/naming.js";

const MAX_LOADED = 1000;
const MAX_ROWS = 200;
const STATES = ["running", "paused", "suspended"];

const COLUMNS = [
  { title: "Sandbox", cell: ({ id }) => linkTo(id) },
  { title: "State", cell: ({ state }) => badge(state) },
  { title: "Template", cell: ({ template }) => template, class: "clipped" },
  { title: "Metadata", cell: (each) => chips(labelsOf(each).slice(0, 3)), class: "wide" },
  { title: "Size", cell: (each) => muted(size(each)) },
  { title: "Started", cell: ({ started_at }) => muted(relative(started_at)) },
  { title: "Ends", cell: (each) => muted(endOf(each)) },
  { title: "Actions", cell: (each) => actionsFor(each, { isBrief: true }), class: "actions" },
];

export function sandboxesPage({ signal }) {
  const [notice, summary] = [errorNotice(), h("p.summary")];
  const list = table({ label: "Sandboxes", columns: COLUMNS });
  const filter = filterBox("Filter by id, state or metadata", draw, signal);
  const [firstSteps, noMatch] = [howToConnect(), empty("No sandbox matches")];
  let page = null;

  function draw() {
    if (!page) return;
    const words = filter.value.toLowerCase().split(/\s+/);
    const matching = page.items.filter((each) => words.every((w) => textOf(each).includes(w)));
    list.update(matching.slice(0, MAX_ROWS), page.items.length ? noMatch : firstSteps);
    const notes = [
      ...census(page.items),
      page.next && `of the ${MAX_LOADED} that started last`,
      matching.length > MAX_ROWS && `the first ${MAX_ROWS} are shown`,
    ];
    put(summary, notes.filter(Boolean).join(" · "));
  }

  // A new deadline has no event, hence the timer.
  const refresh = keepFresh({ signal, seconds: 15, notice }, async () => {
    page = await get("/v1/sandboxes", { signal, query: { limit: MAX_LOADED } });
    draw();
  });
  onChange({ signal }, refresh);

  const create = h("button.primary", { onclick: () => createSandbox() }, "New sandbox");
  return h("div.page", heading("Sandboxes", filter, create), notice.element, list.element, summary);
}

const endOf = ({ ends_at, timeout }) =>
  ends_at ? relative(ends_at) : `${duration(timeout)} after a wake`;

const textOf = (each) =>
  [each.id, each.state, each.template, ...labelsOf(each)].join().toLowerCase();

const census = (sandboxes) =>
  STATES.map((state) => {
    const count = sandboxes.filter((each) => each.state === state).length;
    return count && `${count} ${state}`;
  });
