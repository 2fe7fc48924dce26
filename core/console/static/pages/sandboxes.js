// The team's sandboxes.

import { get } from "../client/api.js";
import { onChange } from "../client/events.js";
import { keepFresh } from "../client/fresh.js";
import { h, put } from "../widgets/dom.js";
import { errorNotice } from "../widgets/feedback.js";
import { duration, relative, size } from "../widgets/format.js";
import { badge, chips, empty, filterBox, heading, muted } from "../widgets/parts.js";
import { table } from "../widgets/table.js";
import { changeButton } from "./changing.js";
import { howToConnect } from "./connect.js";
import { actionsFor } from "./sandbox/actions.js";
import { createSandbox } from "./sandbox/create.js";
import { labelsOf, linkTo } from "./sandbox/naming.js";

const MAX_ROWS = 200;
const MAX_LABELS = 3;
const OVERLONG = /^(.{100}).+/su; // The sandbox's page has all of it.
const STATES = ["running", "paused", "suspended"];

const COLUMNS = [
  { title: "Sandbox", cell: ({ id }) => linkTo(id) },
  { title: "State", cell: ({ state }) => badge(state) },
  { title: "Template", cell: ({ template }) => template, class: "clipped" },
  { title: "Metadata", cell: metadataOf, class: "wide" },
  { title: "Size", cell: (each) => muted(size(each)) },
  { title: "Started", cell: ({ started_at }) => muted(relative(started_at)) },
  { title: "Ends", cell: (each) => muted(endOf(each)) },
  { title: "Actions", cell: (each) => actionsFor(each, { isBrief: true }), class: "actions" },
];

export function sandboxesPage({ signal }) {
  const [notice, summary] = [errorNotice(), h("p.summary")];
  const list = table({ label: "Sandboxes", columns: COLUMNS });
  const filter = filterBox("Filter by id, state or metadata", onFilter, signal);
  const [firstSteps, noMatch] = [howToConnect(), empty("No sandbox matches")];
  const searching = empty("Searching…");
  let page = null;

  function onFilter() {
    draw();
    refresh({ isUrgent: true });
  }

  /** Until the server has answered a new filter, that applies to the rows that are already here. */
  function draw() {
    if (!page) return;
    const words = filter.value.toLowerCase().split(/\s+/);
    const matching = page.items.filter((each) => words.every((w) => textOf(each).includes(w)));
    if (page.search !== filter.value) return list.update(matching, searching);
    list.update(page.items, page.search.trim() ? noMatch : firstSteps);
    const notes = [
      ...STATES.map((state) => page.counts[state] && `${page.counts[state]} ${state}`),
      page.next && `the ${MAX_ROWS} that started last are shown, and the filter searches all`,
    ];
    put(summary, notes.filter(Boolean).join(" · "));
  }

  // A new deadline has no event, hence the timer.
  const refresh = keepFresh({ signal, seconds: 15, notice }, async () => {
    const query = { limit: MAX_ROWS, search: filter.value, count: true };
    page = { ...(await get("/v1/sandboxes", { signal, query })), search: query.search };
    draw();
  });
  onChange({ signal }, refresh);

  const create = changeButton("New sandbox", () => createSandbox(), null, "primary");
  return h("div.page", heading("Sandboxes", filter, create), notice.element, list.element, summary);
}

function metadataOf(sandbox) {
  const labels = labelsOf(sandbox);
  const others = labels.length - MAX_LABELS;
  const shown = labels.slice(0, MAX_LABELS).map((each) => each.replace(OVERLONG, "$1…"));
  return chips(others > 0 ? [...shown, `${others} more`] : shown);
}

const endOf = ({ ends_at, timeout }) =>
  ends_at ? relative(ends_at) : `${duration(timeout)} after a wake`;

const textOf = (each) =>
  [each.id, each.state, each.template, ...labelsOf(each)].join().toLowerCase();
