// One template's builds, and the log of the chosen one as it is written.

import { get } from "../client/api.js";
import { keepFresh } from "../client/fresh.js";
import { session } from "../client/session.js";
import { h, put } from "../widgets/dom.js";
import { errorNotice } from "../widgets/feedback.js";
import { duration, plain, relative, size } from "../widgets/format.js";
import { logView } from "../widgets/log.js";
import { badge, chips, empty, heading, muted } from "../widgets/parts.js";
import { table } from "../widgets/table.js";

const MAX_ROWS = 50;
const LINES_PER_REQUEST = 1000;

export function templatePage({ signal, id }) {
  const path = `/v1/templates/${id}`;
  const [title, notice, logSection] = [h("span", id), errorNotice(), h("section.stack")];
  const columns = [
    { title: "Build", cell: chooser },
    { title: "Status", cell: ({ status }) => badge(status) },
    { title: "Tags", cell: ({ tags }) => chips(tags), class: "wide" },
    { title: "Size", cell: (build) => muted(size(build)) },
    { title: "Started", cell: ({ created_at }) => muted(relative(created_at)) },
    { title: "Took", cell: took, class: "number" },
  ];
  const list = table({ label: "Builds", columns, rowClass: (b) => (b.isChosen ? "chosen" : null) });
  let [builds, chosen, reading] = [[], null, new AbortController()];

  function chooser(build) {
    return h("button.link.mono", { onclick: () => choose(build.id) }, build.id);
  }

  function choose(buildId) {
    chosen = buildId;
    reading.abort();
    reading = new AbortController();
    const log = buildLog(`${path}/builds/${buildId}`, AbortSignal.any([signal, reading.signal]));
    put(logSection, log);
    draw();
  }

  function draw() {
    list.update(
      builds.map((b) => ({ ...b, isChosen: b.id === chosen })),
      empty("No builds"),
    );
  }

  keepFresh({ signal, seconds: 2, notice }, async () => {
    const template = await get(path, { signal }).catch(orItsSuccessor);
    if (template.id !== id) return location.replace(`#/templates/${template.id}`);
    if (title.textContent !== template.name) put(title, template.name);
    // The page follows each new build, unless the user is reading an older one that still exists.
    const wasOnNewest = chosen === builds[0]?.id;
    builds = template.builds.slice(0, MAX_ROWS);
    const staysChosen = wasOnNewest
      ? chosen === builds[0]?.id
      : builds.some((b) => b.id === chosen);
    if (!staysChosen && builds.length) choose(builds[0].id);
    else draw();
  });

  /** A template that is deleted and built again keeps only its name. */
  function orItsSuccessor(error) {
    if (error.code !== "not_found" || title.textContent === id) throw error;
    return get(`/v1/templates/${encodeURIComponent(title.textContent)}`, { signal });
  }

  const trail = [h("a.trail", { href: "#/templates" }, "Templates"), title];
  return h("div.page", heading(trail), notice.element, list.element, logSection);
}

function took({ created_at, finished_at }) {
  return finished_at && duration((Date.parse(finished_at) - Date.parse(created_at)) / 1000);
}

function buildLog(path, signal) {
  if (session.me.read_only) return h("div.card", empty("A read-only key cannot see build logs"));
  const [log, notice, failure] = [logView("Build log"), errorNotice(), errorNotice()];
  let cursor = 0;
  const refresh = keepFresh({ signal, seconds: 1, notice }, async () => {
    // The build comes first: if it has finished, then the lines that follow are its last.
    const { finished_at, error } = await get(path, { signal });
    const query = { cursor, limit: LINES_PER_REQUEST };
    const { items, next } = await get(`${path}/logs`, { signal, query });
    log.add(items);
    cursor = items.at(-1)?.id ?? cursor;
    if (error) failure.show(new Error(plain(error)));
    if (next) refresh({ isUrgent: true });
    return Boolean(next) || !finished_at;
  });
  return [notice.element, failure.element, log.element];
}
