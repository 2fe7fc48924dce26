// The teams, for the operator.

import { call, get } from "../../client/api.js";
import { session } from "../../client/session.js";
import { ask } from "../../widgets/dialog.js";
import { h } from "../../widgets/dom.js";
import { named, toned } from "../../widgets/labels.js";
import { empty, field, filterBox, heading, muted } from "../../widgets/parts.js";
import { changeButton, textInput } from "../changing.js";
import { listing, matching, pageOf } from "../listing.js";
import { actFor, teamsChanged } from "../team-picker.js";

const DEFAULT_TEAM = "default"; // It cannot be deleted.

export function teamsPage({ signal }) {
  function onDone() {
    list.refresh();
    teamsChanged();
  }
  const actions = ({ name, deleting }) =>
    !deleting && [
      name !== session.me.team && changeButton("Act for it", () => actFor(name, "#/sandboxes")),
      name !== DEFAULT_TEAM && changeButton("Delete", () => deleteTeam(name), onDone),
    ];
  const filter = filterBox("Filter by name", () => list.restart(), signal);
  const list = listing({
    signal,
    label: "Teams",
    key: ({ name }) => name,
    columns: [
      { title: "Team", cell: ({ name }) => named(name), class: "fluid" },
      { title: "State", cell: stateOf },
      { title: "Data key", cell: dataKeyOf, class: "fluid" },
      { title: "Actions", cell: actions, class: "actions" },
    ],
    async read(cursor) {
      const { items } = await get("/v1/teams", { signal });
      return pageOf(
        matching(items, filter, ({ name }) => name),
        cursor,
      );
    },
    whenEmpty: () => empty("No team matches"),
  });
  const create = changeButton("New team", createTeam, onDone, "primary");
  return h("div.page", heading("Teams", filter, create), list.element);
}

function stateOf({ name, deleting }) {
  if (deleting) return toned("warn", "deleting");
  return name === session.me.team ? toned("busy", "chosen") : toned("good", "active");
}

const dataKeyOf = ({ kms_key }) => muted(kms_key ? named(kms_key) : "Under the server's key");

const createTeam = () =>
  ask({
    title: "New team",
    body: [
      field("Name", textInput("name", { required: true })),
      muted("It has no key until you make one on the page Keys."),
    ],
    verb: "Create",
    submit: ({ name }) => call("POST", "/v1/teams", { json: { name: name.trim() } }),
  });

async function deleteTeam(name) {
  function submit({ typed }) {
    if (typed.trim() !== name) throw new Error(`Type ${name} to delete it.`);
    return call("DELETE", `/v1/teams/${name}`);
  }
  const loss =
    " loses its keys at once, and then its sandboxes, templates, snapshots, volumes, secrets, " +
    "logs and usage. This cannot be undone.";
  const isGone = await ask({
    title: "Delete this team?",
    body: [
      h("p", named(name), loss),
      field("Type its name to confirm", textInput("typed", { required: true })),
    ],
    verb: "Delete",
    isDangerous: true,
    submit,
  });
  if (isGone && name === session.me.team) session.actFor(DEFAULT_TEAM);
}
