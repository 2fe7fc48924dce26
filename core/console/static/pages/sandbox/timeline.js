// What has happened to a sandbox, and why it ended.

import { get } from "../../client/api.js";
import { keepFresh } from "../../client/fresh.js";
import { h } from "../../widgets/dom.js";
import { errorNotice } from "../../widgets/feedback.js";
import { bytes, clock, plain, relative } from "../../widgets/format.js";
import { toned } from "../../widgets/labels.js";
import { empty, facts, muted } from "../../widgets/parts.js";
import { table } from "../../widgets/table.js";

const KINDS = {
  command_failed: ["warn", "command failed"],
  out_of_memory: ["bad", "out of memory"],
  host_denied: ["bad", "host refused"],
  ended: ["busy", "ended"],
};
const COLUMNS = [
  { title: "Time", cell: ({ time }) => muted(clock(time)) },
  { title: "Kind", cell: ({ type }) => toned(...(KINDS[type] ?? [null, type])) },
  { title: "What happened", cell: story, class: "prose" },
];

export function timelinePanel({ signal, path }) {
  const [notice, list] = [errorNotice(), timelineTable()];
  const element = h("div.stack", notice.element, list.element);
  const refresh = keepFresh({ signal, seconds: 3, notice }, async () => {
    if (element.checkVisibility()) list.show(await get(`${path}/timeline`, { signal }));
  });
  return { element, onOpen: refresh };
}

/** For a deleted sandbox, whose timeline is null if the server no longer has it. */
export function endingOf(timeline) {
  if (!timeline) return null;
  const { end_reason, peak_memory, oom_kills, items } = timeline;
  const [end, list] = [items.find(({ type }) => type === "ended"), timelineTable()];
  list.show(timeline);
  const outline = facts({
    Ended: end && relative(end.time),
    Why: plain(end_reason ?? "The server has no record of the reason."),
    "Peak memory": peak_memory && bytes(peak_memory),
    "Out of memory": oom_kills && `${oom_kills} of its processes were killed`,
  });
  return [h("div.card", outline), list.element];
}

function timelineTable() {
  const list = table({ label: "Timeline", columns: COLUMNS });
  const newestFirst = (items) => items.map((item, id) => ({ ...item, id })).reverse();
  const nothing = empty("Nothing has happened yet");
  return { element: list.element, show: ({ items }) => list.update(newestFirst(items), nothing) };
}

function story({ type, message, command, count }) {
  const times = type === "host_denied" && count > 1 && muted(` ${count} times.`);
  return [plain(message), times, command && h("div.mono.muted", plain(command))];
}
