// One sandbox: its state and plots above, and its panels below.

import { get } from "../../client/api.js";
import { onChange } from "../../client/events.js";
import { keepFresh, tailOf } from "../../client/fresh.js";
import { h, put } from "../../widgets/dom.js";
import { errorNotice } from "../../widgets/feedback.js";
import { relative, size } from "../../widgets/format.js";
import { logView } from "../../widgets/log.js";
import { badge, heading } from "../../widgets/parts.js";
import { redraw } from "../../widgets/table.js";
import { tabs } from "../../widgets/tabs.js";
import { egressPanel } from "../egress.js";
import { actionsFor } from "./actions.js";
import { detailsPanel } from "./details.js";
import { filesPanel } from "./files.js";
import { lifeOf } from "./naming.js";
import { terminalPanel } from "./terminal.js";
import { usagePlots } from "./usage.js";

const MAX_LOG_LINES = 1000;

export function sandboxPage({ signal, id }) {
  const notice = errorNotice();
  const view = watched({ signal, id, notice });
  const [state, actions, summary] = [h("span"), h("div.controls"), h("p.summary")];
  view.watch((sandbox) => {
    put(state, badge(sandbox.state));
    put(summary, summaryOf(sandbox));
    redraw(actions, actionsFor(sandbox));
  });
  const title = [h("a.trail", { href: "#/sandboxes" }, "Sandboxes"), h("span.mono", id), state];
  return h(
    "div.page",
    h("div", heading(title, actions), summary),
    notice.element,
    usagePlots(view),
    tabs("Sandbox", {
      Details: () => detailsPanel(view),
      Terminal: () => terminalPanel(view),
      Files: () => filesPanel(view),
      Egress: () => egressPanel(view),
      Log: () => logPanel(view),
    }),
  );
}

/** What each panel is given. `watch` calls back with the sandbox, and again when that changes. */
function watched({ signal, id, notice }) {
  const path = `/v1/sandboxes/${id}`;
  const watchers = [];
  let sandbox = null;

  function orDeleted(error) {
    if (error.code !== "not_found") throw error;
    return { id, state: "deleted" };
  }

  const refresh = keepFresh({ signal, seconds: 15, notice }, async () => {
    const latest = await get(path, { signal }).catch(orDeleted);
    if (JSON.stringify(latest) === JSON.stringify(sandbox)) return;
    sandbox = latest;
    for (const watcher of watchers) watcher(sandbox);
  });
  onChange({ signal, id }, refresh);

  function watch(watcher) {
    watchers.push(watcher);
    if (sandbox) watcher(sandbox);
  }
  return { signal, id, path, watch, isRunning: () => sandbox?.state === "running" };
}

function summaryOf(sandbox) {
  const { state, template, ends_at, expires_at, on_timeout } = sandbox;
  if (state === "deleted") return "The team has no such sandbox now. Its logs stay for a while.";
  return [
    `${template} · ${size(sandbox)}`,
    ends_at && [on_timeout === "kill" ? " · ends " : " · pauses ", relative(ends_at)],
    !ends_at && ` · once woken, it ${lifeOf(sandbox)}`,
    expires_at && [" · expires ", relative(expires_at)],
  ];
}

function logPanel({ signal, path }) {
  const [log, notice] = [logView("Sandbox log"), errorNotice()];
  const read = tailOf(`${path}/logs`, { signal, limit: MAX_LOG_LINES });
  const refresh = keepFresh({ signal, seconds: 3, notice }, async () => log.add(await read()));
  return { element: h("div.stack", notice.element, log.element), onOpen: refresh };
}
