// One sandbox: its state and plots above, and its panels below.

import { onChange } from "../../client/events.js";
import { keepFresh, tailOf } from "../../client/fresh.js";
import { session } from "../../client/session.js";
import { h, put } from "../../widgets/dom.js";
import { errorNotice } from "../../widgets/feedback.js";
import { plain, relative, size } from "../../widgets/format.js";
import { logView } from "../../widgets/log.js";
import { badge, heading } from "../../widgets/parts.js";
import { redraw } from "../../widgets/table.js";
import { tabs } from "../../widgets/tabs.js";
import { changeButton, lookUp } from "../changing.js";
import { egressPanel } from "../egress.js";
import { takeSnapshot } from "../snapshots.js";
import { actFor } from "../team-picker.js";
import { actionsFor } from "./actions.js";
import { detailsPanel } from "./details.js";
import { filesPanel } from "./files.js";
import { lifeOf } from "./naming.js";
import { terminalPanel } from "./terminal.js";
import { timelinePanel } from "./timeline.js";
import { usagePlots } from "./usage.js";

const MAX_LOG_LINES = 1000;

export function sandboxPage({ signal, id }) {
  const notice = errorNotice();
  const view = watched({ signal, id, notice });
  const [state, actions, summary] = [h("span"), h("div.controls"), h("p.summary")];
  const inside = { Terminal: () => terminalPanel(view), Files: () => filesPanel(view) };
  const panels = tabs("Sandbox", {
    Details: () => detailsPanel(view),
    ...(session.me.read_only ? {} : inside),
    Egress: () => egressPanel(view),
    Timeline: () => timelinePanel(view),
    Log: () => logPanel(view),
  });
  view.watch((sandbox) => {
    panels.hidden = sandbox.timeline === null;
    put(state, badge(panels.hidden ? "not found" : sandbox.state));
    put(summary, summaryOf(sandbox));
    const snapshot = view.isRunning() && changeButton("Snapshot", () => takeSnapshot(id), null, "");
    redraw(actions, [snapshot, actionsFor(sandbox)]);
  });
  const title = [h("a.trail", { href: "#/sandboxes" }, "Sandboxes"), h("span.mono", id), state];
  return h(
    "div.page",
    h("div", heading(title, actions), summary),
    notice.element,
    usagePlots(view),
    panels,
  );
}

/** What each panel is given. `watch` calls back with the sandbox, and again when that changes. */
function watched({ signal, id, notice }) {
  const path = `/v1/sandboxes/${id}`;
  const watchers = [];
  let sandbox = null;

  /** For one that the team does not have. If it has no timeline, the team may never have had it. */
  async function remains() {
    const timeline = await lookUp(`${path}/timeline`, { signal });
    const isForeign = !timeline && session.me.operator;
    const owner = isForeign ? (await lookUp(`/v1/owners/${id}`, { signal }))?.team : undefined;
    return { id, state: "deleted", timeline, owner };
  }

  const refresh = keepFresh({ signal, seconds: 15, notice }, async () => {
    const latest = (await lookUp(path, { signal })) ?? (await remains());
    if (JSON.stringify(latest) === JSON.stringify(sandbox)) return;
    if (latest.timeline && latest.timeline.state !== "deleted") return refresh(); // It just started.
    const isAnotherTeams = latest.owner && latest.owner !== session.me.team;
    if (isAnotherTeams && (await actFor(latest.owner, location.hash))) return false;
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
  if (state === "deleted") return fateOf(sandbox);
  return [
    session.me.operator && `Team ${session.me.team} · `,
    `${template} · ${size(sandbox)}`,
    ends_at && [on_timeout === "kill" ? " · ends " : " · pauses ", relative(ends_at)],
    !ends_at && ` · once woken, it ${lifeOf(sandbox)}`,
    expires_at && [" · expires ", relative(expires_at)],
  ];
}

function fateOf({ timeline, owner }) {
  if (timeline) return `${plain(timeline.end_reason ?? "It is gone.")} Its logs stay for a week.`;
  if (owner) return `It belongs to the team ${owner}.`;
  const who = session.me.operator ? "No team has such a sandbox" : "The team has no such sandbox";
  return `${who}, or any log of one. A deleted sandbox's log is kept for a week.`;
}

function logPanel({ signal, path }) {
  const [log, notice] = [logView("Sandbox log"), errorNotice()];
  const read = tailOf(`${path}/logs`, { signal, limit: MAX_LOG_LINES });
  const refresh = keepFresh({ signal, seconds: 3, notice }, async () => log.add(await read()));
  return { element: h("div.stack", notice.element, log.element), onOpen: refresh };
}
