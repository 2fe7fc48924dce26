// Each team's limits, for the operator.

import { call, get } from "../../client/api.js";
import { amountInput, sizeFrom } from "../../widgets/amounts.js";
import { ask } from "../../widgets/dialog.js";
import { h } from "../../widgets/dom.js";
import { MIB, bytes } from "../../widgets/format.js";
import { count, named } from "../../widgets/labels.js";
import { empty, field, filterBox, heading, muted } from "../../widgets/parts.js";
import { changeButton } from "../changing.js";
import { listing, matching, pageOf } from "../listing.js";

const MAX_LIMIT = 10 ** 9;
const ABOUT = '"none" means no limit. Lowering a limit removes nothing that a team already has.';

// Each limit's name in the API, its column's title, and its field's label.
const LIMITS = [
  ["running", "Running", "Running sandboxes"],
  ["cpus", "CPUs", "CPUs of running sandboxes"],
  ["memory_mb", "Memory", "Their memory, MiB"],
  ["disk_mb", "Disk", "Their disks, MiB"],
  ["sandboxes", "Sandboxes", "All sandboxes"],
  ["snapshots", "Snapshots", "Snapshots"],
  ["templates", "Templates", "Stored builds of templates"],
  ["builds", "Builds", "Builds in progress"],
  ["volumes", "Volumes", "Volumes"],
  ["stored_mb", "Stored", "Stored, MiB"],
  ["requests", "Requests", "Requests in a second"],
];

const isSize = (name) => name.endsWith("_mb");

export function quotasPage({ signal }) {
  const editor = (quota) => changeButton("Edit", () => edit(quota), list.refresh);
  const filter = filterBox("Filter by team", () => list.restart(), signal);
  const list = listing({
    signal,
    label: "Quotas",
    key: ({ team }) => team,
    columns: [
      { title: "Team", cell: ({ team }) => named(team), class: "fluid" },
      ...LIMITS.map(([name, title]) => ({ title, cell: (q) => shown(name, q), class: "number" })),
      { title: "Actions", cell: editor, class: "actions" },
    ],
    async read(cursor) {
      const { items } = await get("/v1/quotas", { signal });
      return pageOf(
        matching(items, filter, ({ team }) => team),
        cursor,
      );
    },
    whenEmpty: () => empty("No team matches"),
  });
  return h("div.page", h("div", heading("Quotas", filter), h("p.summary", ABOUT)), list.element);
}

function shown(name, quota) {
  if (quota[name] === null) return muted("none");
  return isSize(name) ? bytes(quota[name] * MIB) : count(quota[name]);
}

function edit(quota) {
  const fields = LIMITS.map(([name, , label]) =>
    field(label, amountInput({ name, value: quota[name], placeholder: "No limit" })),
  );
  // Only what the user changed is sent, so that another operator's change is kept.
  async function submit(values) {
    const typed = LIMITS.map(([name, , label]) => [name, limitFrom(name, label, values[name])]);
    const changed = typed.filter(([name, limit]) => limit !== quota[name]);
    if (!changed.length) return;
    await call("PATCH", `/v1/quotas/${quota.team}`, { json: Object.fromEntries(changed) });
  }
  const advice = muted("An empty field means no limit. A size can have a unit, as in 100 GiB.");
  const body = [h("div.pair", fields), advice];
  return ask({ title: `The quota of ${quota.team}`, body, verb: "Save", submit });
}

function limitFrom(name, label, typed) {
  const text = typed.trim();
  if (!text) return null;
  const limit = /^\d+$/.test(text) ? Number(text) : isSize(name) ? sizeFrom(text) : NaN;
  if (limit <= MAX_LIMIT) return limit;
  throw new Error(`"${label}" cannot be "${text}". Write a whole number from 0 to ${MAX_LIMIT}.`);
}
