// The team's snapshots: taking them, starting from them, and rolling a sandbox back to one.

import { call, get } from "../client/api.js";
import { announce } from "../client/events.js";
import { maker } from "../client/making.js";
import { ask } from "../widgets/dialog.js";
import { h, put } from "../widgets/dom.js";
import { toast, toastError } from "../widgets/feedback.js";
import { relative } from "../widgets/format.js";
import { named } from "../widgets/labels.js";
import { checkbox, empty, field, filterBox, heading, muted } from "../widgets/parts.js";
import { changeButton, confirmDeletion, lookUp, textInput } from "./changing.js";
import { listing, pageFrom } from "./listing.js";
import { createSandbox } from "./sandbox/create.js";
import { linkTo } from "./sandbox/naming.js";

export function snapshotsPage({ signal }) {
  const actions = (snapshot) => [
    changeButton("New sandbox", () => createSandbox(snapshot.name)),
    changeButton("Roll back", () => rollBack(snapshot)),
    changeButton("Delete", () => deleteSnapshot(snapshot), list.refresh),
  ];
  const filter = filterBox("Filter by name or sandbox", () => list.restart(), signal);
  const list = listing({
    signal,
    label: "Snapshots",
    key: ({ name }) => name,
    columns: [
      { title: "Snapshot", cell: ({ name }) => named(name), class: "wrapped" },
      { title: "Of sandbox", cell: ({ sandbox_id }) => linkTo(sandbox_id) },
      { title: "Holds", cell: (each) => muted(each.has_memory ? "Files and memory" : "Files") },
      { title: "Taken", cell: ({ created_at }) => muted(relative(created_at)) },
      { title: "Actions", cell: actions, class: "actions" },
    ],
    read: (cursor) => pageFrom("/v1/snapshots", { signal, cursor, search: filter.value.trim() }),
    whenEmpty: () =>
      filter.value
        ? empty("No snapshot matches")
        : empty("No snapshots yet", h("p", "A snapshot saves a running sandbox as it is now.")),
  });
  const take = changeButton("Take a snapshot", () => takeSnapshot(), list.restart, "primary");
  return h("div.page", heading("Snapshots", filter, take), list.element);
}

/** Without an id, it asks which sandbox. */
export async function takeSnapshot(id) {
  const make = maker(({ name, created_at }) => name + created_at);
  async function submit({ sandbox = id, name, mayReplace }) {
    name = name.trim();
    if (name && !mayReplace && (await isTaken(name))) {
      throw new Error(`The name ${name} is in use. Choose another, or tick the box to replace it.`);
    }
    const source = encodeURIComponent(sandbox.trim());
    const listed = `/v1/snapshots?sandbox=${source}`;
    return make(`/v1/sandboxes/${source}/snapshots`, { name: name || null }, { listed });
  }
  const body = [
    !id && sandboxField(),
    field("Name", textInput("name", { placeholder: "Optional, as in name or name:tag" })),
    checkbox("Replace what has this name", { name: "mayReplace" }),
  ];
  const taken = await ask({ title: "Take a snapshot", body, verb: "Take", submit });
  if (taken) toast("Took the snapshot ", h("a.mono", { href: "#/snapshots" }, taken.name), ".");
}

async function isTaken(reference) {
  const [name, tag = "default"] = reference.toLowerCase().split(":");
  const template = await lookUp(`/v1/templates/${encodeURIComponent(name)}`);
  return template?.own && template.builds.some(({ tags }) => tags.includes(tag));
}

function sandboxField() {
  const running = h("datalist", { id: "running" });
  const option = ({ id, template }) => h("option", { value: id }, template);
  get("/v1/sandboxes", { query: { state: "running" } }).then(
    ({ items }) => put(running, items.map(option)),
    toastError,
  );
  const input = textInput("sandbox", { list: running.id, required: true, pattern: "\\s*\\w+\\s*" });
  return [field("Running sandbox", input), running];
}

async function rollBack({ name, sandbox_id: id }) {
  const sandbox = await ask({
    title: "Roll this sandbox back?",
    body: h("p", named(id), " returns to ", named(name), ". All that it has done since is lost."),
    verb: "Roll back",
    isDangerous: true,
    submit: () => call("POST", `/v1/sandboxes/${id}/rollback`, { json: { snapshot: name } }),
  });
  if (!sandbox) return;
  announce(id);
  toast("Rolled ", linkTo(id), ` back. It is ${sandbox.state}.`);
}

const deleteSnapshot = ({ name }) =>
  confirmDeletion({
    title: "Delete this snapshot?",
    body: [named(name), " will be deleted. Sandboxes that started from it carry on."],
    path: `/v1/templates/${encodeURIComponent(name)}`,
  });
