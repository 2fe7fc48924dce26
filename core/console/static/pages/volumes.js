// The team's volumes, and the snapshots of them.

import { h } from "../widgets/dom.js";
import { relative } from "../widgets/format.js";
import { empty, filterBox, heading, muted } from "../widgets/parts.js";
import { changeButton } from "./changing.js";
import { listing, pageFrom } from "./listing.js";
import { actionsFor, createVolume } from "./volume/actions.js";
import { fullness, kindOf, linkTo } from "./volume/naming.js";

export function volumesPage({ signal }) {
  const filter = filterBox("Filter by name", () => list.restart(), signal);
  const list = listing({
    signal,
    label: "Volumes",
    columns: [
      { title: "Volume", cell: ({ name }) => linkTo(name), class: "wrapped" },
      { title: "Kind", cell: (volume) => muted(kindOf(volume)) },
      { title: "Used", cell: (volume) => [meter(volume), " ", fullness(volume)] },
      { title: "Made", cell: ({ created_at }) => muted(relative(created_at)) },
      { title: "Actions", cell: (volume) => actionsFor(volume, list.refresh), class: "actions" },
    ],
    read: (cursor) => pageFrom("/v1/volumes", { signal, cursor, search: filter.value.trim() }),
    whenEmpty: () =>
      filter.value
        ? empty("No volume matches")
        : empty("No volumes yet", h("p", "A volume keeps files for any number of sandboxes.")),
  });
  const create = changeButton("New volume", createVolume, list.refresh, "primary");
  return h("div.page", heading("Volumes", filter, create), list.element);
}

const meter = ({ used_bytes, size_mb }) =>
  h("progress", { value: used_bytes, max: size_mb * 2 ** 20, "aria-label": "Used" });
