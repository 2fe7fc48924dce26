// The form for a new sandbox.

import { callOnce, get, remove } from "../../client/api.js";
import { session } from "../../client/session.js";
import { amountInput, cpusFrom, mebibytesFrom, secondsUpTo } from "../../widgets/amounts.js";
import { ask } from "../../widgets/dialog.js";
import { h, put } from "../../widgets/dom.js";
import { toastError } from "../../widgets/feedback.js";
import { checkbox, field, muted } from "../../widgets/parts.js";
import { addressOf } from "./naming.js";

const MAX_SUGGESTED = 1000;

/** The names under which a template can be started now. One that needs no tag comes first. */
export function startingNames({ name, own, builds }) {
  if (!own && !builds.length) return [name]; // The base template has no builds.
  const ready = builds.filter(({ status }) => status === "ready");
  const tags = ready.flatMap(({ id, tags }) => (tags.length ? tags : [id]));
  const tagged = tags.filter((tag) => tag !== "default").map((tag) => `${name}:${tag}`);
  return tags.includes("default") ? [name, ...tagged] : tagged;
}

export async function createSandbox(template = "base") {
  const sandbox = await ask({
    title: "New sandbox",
    body: fields(template),
    verb: "Create",
    submit: (values) => callOnce("POST", "/v1/sandboxes", { json: requestFrom(values) }),
    undo: ({ id }) => remove(`/v1/sandboxes/${id}`),
  });
  if (sandbox) location.hash = addressOf(sandbox.id);
}

function fields(template) {
  const names = h("datalist", { id: "templates" });
  const suggest = ({ items }) =>
    put(
      names,
      items.flatMap(startingNames).map((value) => h("option", { value })),
    );
  get("/v1/templates", { query: { limit: MAX_SUGGESTED } }).then(suggest, toastError);

  const amount = (name, placeholder) => amountInput({ name, placeholder });
  const ends = [
    h("option", { value: "kill" }, "Kill it"),
    h("option", { value: "pause" }, "Pause it"),
  ];
  const hosts = h("input", { name: "allow", placeholder: "example.com, *.example.org" });
  const allowed = field("Except for these hosts", hosts);
  allowed.hidden = true;
  const onchange = ({ target }) => (allowed.hidden = !target.checked);
  return [
    field(
      "Template",
      h("input", { name: "template", value: template, list: names.id, required: true }),
    ),
    names,
    h(
      "div.pair",
      field("CPUs", amount("cpus", "Default")),
      field("Memory, MiB", amount("memory", "Default")),
    ),
    h(
      "div.pair",
      field("Minutes to run", amount("minutes", "5")),
      field("Then", h("select", { name: "end" }, ends)),
    ),
    muted("You can also write a unit, as in 2h or 4 GiB."),
    checkbox("Block the internet", { name: "isBlocked", onchange }),
    allowed,
  ];
}

function requestFrom({ template, cpus, memory, minutes, end, isBlocked, allow }) {
  return {
    template: template.trim(),
    cpus: cpusFrom(cpus),
    memory_mb: mebibytesFrom(memory),
    timeout: secondsUpTo(session.me.max_timeout, minutes),
    on_timeout: end,
    network: isBlocked ? { internet: false, allow: allow.split(/[\s,]+/).filter(Boolean) } : null,
  };
}
