// The templates that the team can start from.

import { h } from "../widgets/dom.js";
import { relative, size } from "../widgets/format.js";
import { badge, chips, heading, muted } from "../widgets/parts.js";
import { changeButton } from "./changing.js";
import { listing, pageFrom } from "./listing.js";
import { createSandbox, startingNames } from "./sandbox/create.js";

const ROWS = 200;

const ofLatest =
  (cell) =>
  ({ builds }) =>
    builds.length > 0 && cell(builds[0]);

const COLUMNS = [
  { title: "Template", cell: name },
  { title: "Last build", cell: ofLatest(({ status }) => badge(status)) },
  { title: "Tags", cell: ({ builds }) => chips(builds.flatMap((b) => b.tags)), class: "wide" },
  { title: "Size", cell: ofLatest((build) => muted(size(build))) },
  { title: "Started", cell: ofLatest(({ created_at }) => muted(relative(created_at))) },
  { title: "Actions", cell: starter, class: "actions" },
];

export function templatesPage({ signal }) {
  const list = listing({
    signal,
    label: "Templates",
    columns: COLUMNS,
    read: (cursor) => pageFrom("/v1/templates", { signal, cursor, limit: ROWS }),
    whenEmpty: () => null, // The last page always has the base template.
  });
  return h("div.page", heading("Templates"), list.element);
}

function name({ id, name, own }) {
  return own ? h("a", { href: `#/templates/${id}` }, name) : [name, " ", muted("· shared")];
}

function starter(template) {
  const [name] = startingNames(template);
  return name && changeButton("New sandbox", () => createSandbox(name));
}
