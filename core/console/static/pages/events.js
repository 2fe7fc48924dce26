// What has happened to the team's sandboxes.

import { onChange } from "../client/events.js";
import { h } from "../widgets/dom.js";
import { clock, duration } from "../widgets/format.js";
import { toned } from "../widgets/labels.js";
import { chips, empty, filterBox, heading, muted } from "../widgets/parts.js";
import { listing, pageFrom } from "./listing.js";
import { labelsOf, linkTo } from "./sandbox/naming.js";

const TONES = {
  created: "good",
  updated: "busy",
  paused: "warn",
  resumed: "good",
  checkpointed: "busy",
  killed: null,
};
const REASONS = { request: "On request", timeout: "At its deadline" };

export const EVENT_TYPES = Object.keys(TONES);

export const eventBadge = (type) => toned(TONES[type], type);

const COLUMNS = [
  { title: "Time", cell: ({ time }) => muted(clock(time)) },
  { title: "Event", cell: ({ type }) => eventBadge(type) },
  { title: "Sandbox", cell: ({ sandbox_id }) => linkTo(sandbox_id) },
  { title: "Details", cell: details },
  { title: "Metadata", cell: (event) => chips(labelsOf(event).slice(0, 3)), class: "wide" },
];

export function eventsPage({ signal }) {
  const onchange = () => list.restart();
  const filter = filterBox("A sandbox's whole id", onchange, signal);
  const options = EVENT_TYPES.map((type) => h("option", type));
  const all = h("option", { value: "" }, "All events");
  const type = h("select", { "aria-label": "Type of event", onchange }, all, options);
  const list = listing({
    signal,
    label: "Events",
    columns: COLUMNS,
    read: (cursor) =>
      pageFrom("/v1/history", { signal, cursor, type: type.value, sandbox: filter.value.trim() }),
    whenEmpty: () =>
      filter.value || type.value
        ? empty("No event matches")
        : empty("No events yet", h("p", "Each change to a sandbox is listed here for a week.")),
  });
  onChange({ signal }, list.refresh);
  return h("div.page", heading("Events", filter, type), list.element);
}

function details({ type, ends_at, ran_seconds, kill_reason }) {
  const notes = [
    REASONS[kill_reason],
    ran_seconds !== null && `Ran for ${duration(ran_seconds)}`,
    ends_at && `New deadline ${clock(ends_at)}`,
    type === "updated" && !ends_at && "New network policy",
    type === "checkpointed" && "A snapshot or a fork was taken",
  ];
  return notes.filter(Boolean).join(" · ") || null;
}
