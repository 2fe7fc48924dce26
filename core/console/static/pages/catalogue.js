// The public templates, which the server builds for every team.

import { call, get } from "../client/api.js";
import { keepFresh } from "../client/fresh.js";
import { session } from "../client/session.js";
import { ask } from "../widgets/dialog.js";
import { h, put } from "../widgets/dom.js";
import { errorNotice } from "../widgets/feedback.js";
import { plain } from "../widgets/format.js";
import { named, toned } from "../widgets/labels.js";
import { logView } from "../widgets/log.js";
import { badge, checkbox, empty, heading } from "../widgets/parts.js";
import { changeButton } from "./changing.js";
import { listing, pageFrom } from "./listing.js";
import { createSandbox } from "./sandbox/create.js";

const SHARED = "shared"; // The team that owns their builds.
const ABOUT = "A template that is not built yet is built at its first use, which takes minutes.";

export function cataloguePage({ signal }) {
  const logSection = h("section.stack", { tabindex: -1 });
  let reading = new AbortController();

  async function showLog(name) {
    reading.abort();
    reading = new AbortController();
    const log = latestLog(name, AbortSignal.any([signal, reading.signal]));
    put(logSection, h("h2", `The latest build of ${name}`), log);
    logSection.focus();
  }

  const buildAndFollow = async (name) => (await build(name)) && showLog(name);
  const actions = ({ name, status }) => [
    session.me.operator && [
      status && changeButton("Log", () => showLog(name)),
      changeButton("Build", () => buildAndFollow(name), list.refresh),
    ],
    changeButton("New sandbox", () => createSandbox(`${SHARED}/${name}`)),
  ];
  const list = listing({
    signal,
    label: "Public templates",
    key: ({ name }) => name,
    columns: [
      { title: "Template", cell: ({ name }) => named(name) },
      { title: "Last build", cell: ({ status }) => (status ? badge(status) : toned(null, "none")) },
      { title: "What it has", cell: ({ summary }) => summary, class: "prose" },
      { title: "Actions", cell: actions, class: "actions" },
    ],
    read: (cursor) => pageFrom("/v1/public-templates", { signal, cursor }),
    whenEmpty: () => empty("No public templates"),
  });
  const top = h("div", heading("Catalogue"), h("p.summary", ABOUT));
  return h("div.page", top, logSection, list.element);
}

const build = (name) =>
  ask({
    title: "Build this template?",
    body: [
      h("p", "Every team gets the new build of ", named(name), " once it is ready."),
      checkbox("Install everything afresh", { name: "isForced" }),
    ],
    verb: "Build",
    submit: ({ isForced }) =>
      call("POST", `/v1/public-templates/${name}/builds`, { json: { force: Boolean(isForced) } }),
  });

function latestLog(name, signal) {
  const [notice, failure, place] = [errorNotice(), errorNotice(), h("div")];
  const [path, headers] = [`/v1/templates/${name}`, { "Space-Team": SHARED }];
  let [buildId, log, cursor] = [null, null, 0];
  const refresh = keepFresh({ signal, seconds: 2, notice }, async () => {
    const [{ id, error }] = (await get(path, { signal, headers })).builds;
    if (id !== buildId) {
      [buildId, log, cursor] = [id, logView("Build log"), 0];
      put(place, log.element);
    }
    const query = { cursor, limit: 1000 };
    const { items, next } = await get(`${path}/builds/${id}/logs`, { signal, headers, query });
    log.add(items);
    cursor = items.at(-1)?.id ?? cursor;
    if (error) failure.show(new Error(plain(error)));
    else failure.clear();
    if (next) refresh();
  });
  return [notice.element, failure.element, place];
}
