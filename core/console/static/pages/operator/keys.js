// Every team's API keys, for the operator.

import { call, get } from "../../client/api.js";
import { serverTime } from "../../client/clock.js";
import { session } from "../../client/session.js";
import { amountInput, secondsFrom } from "../../widgets/amounts.js";
import { ask } from "../../widgets/dialog.js";
import { h, put } from "../../widgets/dom.js";
import { relative, visible } from "../../widgets/format.js";
import { named, toned } from "../../widgets/labels.js";
import { checkbox, empty, field, filterBox, heading, muted, snippet } from "../../widgets/parts.js";
import { changeButton, confirmDeletion, textInput } from "../changing.js";
import { listing, matching, pageOf } from "../listing.js";
import { teamOptions } from "../team-picker.js";

export function keysPage({ signal }) {
  const madeKeys = h("div.stack.made-keys");
  const revoker = (key) => changeButton("Revoke", () => revoke(key), list.refresh);
  const filter = filterBox("Filter by team, label or id", () => list.restart(), signal);
  const list = listing({
    signal,
    label: "Keys",
    columns: [
      { title: "Key", cell: ({ hint }) => named(hint) },
      { title: "Id", cell: ({ id }) => muted(named(id)) },
      { title: "Team", cell: ({ team }) => team, class: "fluid" },
      { title: "Label", cell: ({ label }) => visible(label) || null, class: "fluid" },
      { title: "Access", cell: accessOf },
      { title: "Last used", cell: ({ last_used_at }) => timeOrNever(last_used_at) },
      { title: "Expires", cell: ({ expires_at }) => timeOrNever(expires_at) },
      { title: "Actions", cell: revoker, class: "actions" },
    ],
    async read(cursor) {
      const { items } = await get("/v1/keys", { signal });
      const found = matching(items, filter, textOf).sort(newestFirst);
      const { items: shown, next } = pageOf(found, cursor);
      return { items: shown.map((key) => ({ ...key, hasExpired: hasExpired(key) })), next };
    },
    whenEmpty: () => empty("No key matches"),
  });

  async function createAndShow() {
    const made = await createKey();
    if (made) madeKeys.appendChild(shownOnce(made)).focus();
  }
  const create = changeButton("New key", createAndShow, list.restart, "primary");
  return h("div.page", heading("Keys", filter, create), madeKeys, list.element);
}

const textOf = ({ id, hint, team, label }) => [id, hint, team, label].join();

const newestFirst = (a, b) => Date.parse(b.created_at) - Date.parse(a.created_at);

const hasExpired = ({ expires_at }) => Boolean(expires_at) && Date.parse(expires_at) < serverTime();

const timeOrNever = (time) => muted(time ? relative(time) : "Never");

function accessOf({ read_only, hasExpired }) {
  if (hasExpired) return toned("bad", "expired");
  return read_only ? toned(null, "read-only") : toned("good", "full");
}

function createKey() {
  const team = h("select", { name: "team" }, h("option", session.me.team));
  teamOptions().then((options) => options && put(team, options));
  function submit({ team, label, lifetime, isReadOnly }) {
    // A bare number is minutes in the console's other fields, but nobody means that here.
    const expires_in = secondsFrom(lifetime.replace(/^\s*\d+\s*$/, "$&d"));
    const json = { team, label, expires_in, read_only: Boolean(isReadOnly) };
    return call("POST", "/v1/keys", { json });
  }
  const lifetime = amountInput({ name: "lifetime", placeholder: "For ever" });
  const body = [
    field("Team", team),
    field("Label", textInput("label", { maxlength: 200, placeholder: "What it is for" })),
    field("Days that it lasts, or a time such as 12h", lifetime),
    checkbox("Read-only", { name: "isReadOnly" }),
  ];
  return ask({ title: "New key", body, verb: "Create", submit });
}

function shownOnce({ key, team }) {
  function dismiss() {
    card.closest("main").focus({ preventScroll: true });
    card.remove();
  }
  const card = h(
    "div.card.section",
    { tabindex: -1, role: "group", "aria-label": "The new key" },
    h(
      "div.heading",
      h("h2", `Copy this key of ${team} now. It cannot be shown again.`),
      h("button.small", { onclick: dismiss }, "Done"),
    ),
    snippet(key),
  );
  return card;
}

const revoke = ({ id, hint, team }) =>
  confirmDeletion({
    title: "Revoke this key?",
    body: [
      [named(hint), ` of ${team} stops working at once, and so does all that was got with it.`],
      " The team's sandboxes keep running.",
    ],
    verb: "Revoke",
    path: `/v1/keys/${id}`,
  });
