// The templates that the team can start from.

import { get } from "../client/api.js";
import { keepFresh } from "../client/fresh.js";
import { h, put } from "../widgets/dom.js";
import { errorNotice } from "../widgets/feedback.js";
import { relative, size } from "../widgets/format.js";
import { badge, chips, heading, muted } from "../widgets/parts.js";
import { table } from "../widgets/table.js";
import { createSandbox, startingNames } from "./sandbox/create.js";

const MAX_ROWS = 200;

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
  const [notice, summary] = [errorNotice(), h("p.summary")];
  const list = table({ label: "Templates", columns: COLUMNS });
  keepFresh({ signal, seconds: 3, notice }, async () => {
    const { items, next } = await get("/v1/templates", { signal, query: { limit: MAX_ROWS } });
    list.update(items);
    put(summary, next && `The ${MAX_ROWS} newest are shown.`);
  });
  return h("div.page", heading("Templates"), notice.element, list.element, summary);
}

function name({ id, name, own }) {
  return own ? h("a", { href: `#/templates/${id}` }, name) : [name, " ", muted("· shared")];
}

function starter(template) {
  const [name] = startingNames(template);
  return name && h("button.small", { onclick: () => createSandbox(name) }, "New sandbox");
}
