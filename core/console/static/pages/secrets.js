// Secrets, one scope at a time. A value goes to the server and never comes back.

import { call } from "../client/api.js";
import { ask } from "../widgets/dialog.js";
import { h, put } from "../widgets/dom.js";
import { relative, visible } from "../widgets/format.js";
import { named } from "../widgets/labels.js";
import { checkbox, chips, empty, field, filterBox, heading, muted } from "../widgets/parts.js";
import {
  changeButton,
  confirmDeletion,
  lookUp,
  secretInput,
  textInput,
  wordsIn,
} from "./changing.js";
import { listing, pageFrom } from "./listing.js";

const SCOPES = { team: "The whole team", template: "One template", sandbox: "One sandbox" };
const WHICH = { template: "Template's name", sandbox: "Sandbox's id" };

export function secretsPage({ signal }) {
  const filter = filterBox("Filter by name", () => list.restart(), signal);
  const picker = scopePicker(() => list.restart());
  const actions = (secret) => [
    changeButton("Rotate", () => rotate(secret), list.refresh),
    changeButton("Delete", () => deleteSecret(secret), list.refresh),
  ];

  async function read(cursor) {
    const [scope, search] = [picker.scope(), filter.value.trim()];
    if (!scope) return { items: [] };
    const page = await pageFrom("/v1/secrets", { signal, cursor, search, ...scope });
    // Each row keeps its scope, so that its buttons cannot act on a namesake in another.
    return { ...page, items: page.items.map((secret) => ({ ...secret, scope })) };
  }

  function whenEmpty() {
    if (!picker.scope()) return empty("Say whose secrets to show");
    if (filter.value) return empty("No secret matches");
    const about = "The gateway adds a secret to a sandbox's requests, so no sandbox ever holds it.";
    return empty("No secrets here yet", h("p", about));
  }

  const list = listing({
    signal,
    label: "Secrets",
    key: ({ name }) => name,
    columns: [
      { title: "Secret", cell: ({ name }) => named(name), class: "fluid" },
      { title: "Placeholder", cell: (each) => muted(named(each.placeholder)), class: "fluid" },
      { title: "Hosts", cell: ({ hosts }) => pins(hosts), class: "fluid" },
      { title: "Headers", cell: ({ headers }) => pins(headers), class: "fluid" },
      { title: "Version", cell: ({ version }) => version, class: "number" },
      { title: "Changed", cell: ({ updated_at }) => muted(relative(updated_at)) },
      { title: "Actions", cell: actions, class: "actions" },
    ],
    read,
    whenEmpty,
  });
  const create = changeButton("New secret", () => add(picker.scope()), list.refresh, "primary");
  return h("div.page", heading("Secrets", filter, create), picker.element, list.element);
}

const pins = (names) => (names.length ? chips(names) : muted("Any"));

/** `scope()` gives the query that names the scope, or null while that is incomplete. */
function scopePicker(onChange) {
  const options = Object.entries(SCOPES).map(([value, name]) => h("option", { value }, name));
  const [kind, which] = [
    h("select", { onchange }, options),
    textInput(null, { oninput: onChange }),
  ];
  const whichField = h("div");
  function onchange() {
    which.value = "";
    put(whichField, kind.value in WHICH && field(WHICH[kind.value], which));
    onChange();
  }
  function scope() {
    if (kind.value === "team") return {};
    return which.value.trim() ? { [kind.value]: which.value.trim() } : null;
  }
  return { element: h("div.options", field("Scope", kind), whichField), scope };
}

function pathOf(name) {
  if (/^\.\.?$/.test(name)) throw new Error(`A browser cannot name the secret "${name}".`);
  return `/v1/secrets/${encodeURIComponent(name)}`;
}

function whose({ template, sandbox }) {
  if (template) return `the template ${visible(template)}`;
  return sandbox ? `the sandbox ${visible(sandbox)}` : "the whole team";
}

function valueFields({ hosts = [], headers = [] }) {
  const pin = (name, value) => textInput(name, { value: value.join(", "), placeholder: "Any" });
  return [
    field("Value", secretInput("value", { required: true })),
    field("Hosts that may get it", pin("hosts", hosts)),
    field("Headers that may hold it", pin("headers", headers)),
  ];
}

function store(name, scope, { value, hosts, headers, isRandom }) {
  const pinned = { hosts: wordsIn(hosts), headers: wordsIn(headers) };
  const json = { value, ...pinned, randomised: Boolean(isRandom) };
  return call("PUT", pathOf(name), { query: scope, json });
}

async function add(scope) {
  if (!scope) throw new Error("First name the template or the sandbox that the secret is for.");
  async function submit(values) {
    const name = values.name.trim();
    if (await lookUp(pathOf(name), { query: scope })) {
      throw new Error(`There is already a secret ${name}. Rotate it to change its value.`);
    }
    return store(name, scope, values);
  }
  const body = [
    h("p", `It is for ${whose(scope)}. Its value can never be shown again.`),
    field("Name", textInput("name", { required: true, pattern: ".*\\S.*" })),
    valueFields({}),
    checkbox("Give it a random placeholder", { name: "isRandom" }),
  ];
  return ask({ title: "New secret", body, verb: "Create", submit });
}

const rotate = (secret) =>
  ask({
    title: "Rotate this secret",
    body: [h("p", named(secret.name), " changes from the next request on."), valueFields(secret)],
    verb: "Rotate",
    submit: (values) => store(secret.name, secret.scope, values),
  });

const deleteSecret = async ({ name, scope }) =>
  confirmDeletion({
    title: "Delete this secret?",
    body: [named(name), ` will be deleted for ${whose(scope)}. Requests that need it will fail.`],
    path: pathOf(name),
    query: scope,
  });
