// The log of what operators have changed.

import { h } from "../../widgets/dom.js";
import { clock, visible } from "../../widgets/format.js";
import { empty, heading, muted } from "../../widgets/parts.js";
import { listing, pageFrom } from "../listing.js";

const COLUMNS = [
  { title: "Time", cell: ({ time }) => muted(clock(time)) },
  { title: "Change", cell: ({ message }) => visible(message), class: "fluid" },
  { title: "By", cell: ({ actor }) => muted(visible(actor)), class: "fluid" },
];

export function changesPage({ signal }) {
  const list = listing({
    signal,
    label: "Changes",
    columns: COLUMNS,
    read: (cursor) => pageFrom("/v1/changes", { signal, cursor, order: "newest" }),
    whenEmpty: () =>
      empty("No changes yet", h("p", "Each change to a team, key, quota or node is listed here.")),
  });
  return h("div.page", heading("Changes"), list.element);
}
