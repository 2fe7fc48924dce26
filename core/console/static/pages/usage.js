// What the team has used on each day, as plots, as a table and as CSV.

import { get, request } from "../client/api.js";
import { serverTime } from "../client/clock.js";
import { keepFresh } from "../client/fresh.js";
import { session } from "../client/session.js";
import { bars } from "../widgets/bars.js";
import { h } from "../widgets/dom.js";
import { actionButton, errorNotice } from "../widgets/feedback.js";
import { bytes, visible } from "../widgets/format.js";
import { count } from "../widgets/labels.js";
import { checkbox, empty, field, heading, muted } from "../widgets/parts.js";
import { saveAs } from "../widgets/saving.js";
import { textInput } from "./changing.js";
import { listing, pageOf } from "./listing.js";

const DAY_MS = 86_400_000;
const USUAL_DAYS = 30;
const MAX_DAYS = 1100;
const ABOUT = "Days are in UTC. CPUs and memory count at a running sandbox's full size.";

const hours = (seconds) => (seconds > 0 && seconds < 36 ? "< 0.01" : count(seconds / 3600));

const QUANTITIES = [
  { name: "sandbox_seconds", title: "Sandbox hours", format: hours },
  { name: "cpu_seconds", title: "CPU hours", format: hours },
  { name: "memory_gib_seconds", title: "Memory, GiB hours", format: hours },
  { name: "stored_gib_seconds", title: "Stored, GiB hours", format: hours },
  { name: "sent_bytes", title: "Sent", format: bytes },
  { name: "received_bytes", title: "Received", format: bytes },
];
const COLUMNS = [
  { title: "Day", cell: ({ day }) => day },
  { title: "For", cell: whose, class: "fluid" },
  ...QUANTITIES.map(({ name, title, format }) => ({
    title,
    cell: (line) => format(line[name]),
    class: "number",
  })),
];

export function usagePage({ signal }) {
  const notice = errorNotice();
  const plots = QUANTITIES.map((each) => ({ ...each, ...bars(each.title, each.format) }));
  const form = periodForm(onsubmit);
  let [asked, shown, lines] = [queryOf(form), null, null];

  function onsubmit(event) {
    event.preventDefault();
    asked = queryOf(form);
    refresh({ isUrgent: true });
  }

  const list = listing({
    signal,
    seconds: 60,
    label: "Usage",
    key: ({ day, team, value }) => JSON.stringify([day, team, value]),
    columns: COLUMNS,
    read: (cursor) => lines && pageOf(lines, cursor),
    whenEmpty: () => empty("Nothing was used on these days"),
  });

  const refresh = keepFresh({ signal, seconds: 10, notice }, async () => {
    const query = asked;
    const days = daysOf(query);
    const { items } = await get("/v1/usage", { signal, query });
    const byDay = Map.groupBy(items, ({ day }) => day);
    for (const { name, update } of plots) {
      const total = (day) => (byDay.get(day) ?? []).reduce((sum, line) => sum + line[name], 0);
      update(days.map((day) => ({ label: day, value: total(day) })));
    }
    lines = [...byDay.values()].reverse().flat();
    if (shown === query) list.refresh({ isUrgent: true });
    else list.restart();
    shown = query;
  });

  async function download() {
    const query = { ...queryOf(form), format: "csv" };
    const response = await request("GET", "/v1/usage", { query });
    saveAs(
      `usage-${query.since}-to-${query.until ?? dayAt(serverTime())}.csv`,
      await response.blob(),
    );
  }

  return h(
    "div.page",
    h("div", heading("Usage", actionButton("Download CSV", download)), h("p.summary", ABOUT)),
    form,
    notice.element,
    h(
      "div.plots.daily",
      plots.map(({ element }) => element),
    ),
    list.element,
  );
}

function whose({ team, value }) {
  return value === null ? team : [muted(`${team} · `), visible(value)];
}

const dayAt = (time) => new Date(time).toISOString().slice(0, 10);

/** A last day that is left empty is today, so that a page that stays open follows the date. */
function periodForm(onsubmit) {
  const first = dayAt(serverTime() - (USUAL_DAYS - 1) * DAY_MS);
  return h(
    "form.options",
    { onsubmit, "aria-label": "Period" },
    field("From", h("input", { name: "since", type: "date", value: first, required: true })),
    field("To, or today", h("input", { name: "until", type: "date" })),
    field("Divide by a key of metadata", textInput("by", { maxlength: 64 })),
    session.me.operator && checkbox("All teams", { name: "all_teams", value: "true" }),
    h("button", "Show"),
  );
}

const queryOf = (form) => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));

function daysOf({ since, until = dayAt(serverTime()) }) {
  const length = (Date.parse(until) - Date.parse(since)) / DAY_MS + 1;
  if (length < 1) throw new Error("The first day is after the last.");
  if (!(length <= MAX_DAYS)) {
    throw new Error(`The plots cover at most ${count(MAX_DAYS)} days. The CSV can cover more.`);
  }
  return Array.from({ length }, (_, index) => dayAt(Date.parse(since) + index * DAY_MS));
}
