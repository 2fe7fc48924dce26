// Making, changing and deleting webhooks.

import { call } from "../../client/api.js";
import { maker } from "../../client/making.js";
import { ask } from "../../widgets/dialog.js";
import { h } from "../../widgets/dom.js";
import { named, toned } from "../../widgets/labels.js";
import { checkbox, field } from "../../widgets/parts.js";
import { changeButton, confirmDeletion, secretInput, textInput } from "../changing.js";
import { EVENT_TYPES } from "../events.js";

export const stateOf = ({ enabled }) => (enabled ? toned("good", "on") : toned(null, "off"));

/** A password in a URL is shown only in the form that changes it. */
export const withoutLogin = (url) => url.replace(/\/\/[^/?#]*@/, "//…@");

export function actionsFor(webhook, onDone, kind) {
  const toggle = () => patch(webhook, { enabled: !webhook.enabled });
  return [
    changeButton(webhook.enabled ? "Turn off" : "Turn on", toggle, onDone, kind),
    changeButton("Edit", () => edit(webhook), onDone, kind),
    changeButton("Delete", () => deleteWebhook(webhook), onDone, kind),
  ];
}

export function createWebhook() {
  const make = maker(({ id }) => id);
  function submit(values) {
    const isLike = ({ name }) => name === values.name;
    return make("/v1/webhooks", requestFrom(values), { listed: "/v1/webhooks", isLike });
  }
  const body = fields({ events: EVENT_TYPES });
  return ask({ title: "New webhook", body, verb: "Create", submit });
}

const patch = ({ id }, json) => call("PATCH", `/v1/webhooks/${id}`, { json });

const edit = (webhook) =>
  ask({
    title: "Edit this webhook",
    body: fields(webhook),
    verb: "Save",
    submit: (values) => patch(webhook, requestFrom(values)),
  });

function fields({ id, name, url, events }) {
  const box = (type) => checkbox(type, { name: type, checked: events.includes(type) });
  const secret = secretInput("secret", id ? { placeholder: "Unchanged" } : { required: true });
  return [
    field("Name", textInput("name", { value: name, required: true })),
    field("URL", textInput("url", { value: url, required: true, placeholder: "https://" })),
    field("Secret that signs each request", secret),
    h("fieldset", h("legend", "Events"), EVENT_TYPES.map(box)),
  ];
}

const requestFrom = (values) => ({
  name: values.name,
  url: values.url.trim(),
  secret: values.secret || undefined,
  events: EVENT_TYPES.filter((type) => values[type]),
});

async function deleteWebhook({ id, name }) {
  const isGone = await confirmDeletion({
    title: "Delete this webhook?",
    body: [named(name), " will be deleted, with its log and the events that it is still owed."],
    path: `/v1/webhooks/${id}`,
  });
  if (isGone) location.hash = "#/webhooks";
}
