// The team's webhooks.

import { get } from "../client/api.js";
import { h } from "../widgets/dom.js";
import { visible } from "../widgets/format.js";
import { named } from "../widgets/labels.js";
import { chips, empty, heading, muted } from "../widgets/parts.js";
import { changeButton } from "./changing.js";
import { listing } from "./listing.js";
import { actionsFor, createWebhook, stateOf, withoutLogin } from "./webhook/actions.js";

export function webhooksPage({ signal }) {
  const link = ({ id, name }) => h("a", { href: `#/webhooks/${id}` }, visible(name));
  const list = listing({
    signal,
    label: "Webhooks",
    columns: [
      { title: "Webhook", cell: link, class: "fluid" },
      { title: "State", cell: stateOf },
      { title: "URL", cell: ({ url }) => muted(named(withoutLogin(url))), class: "fluid" },
      { title: "Events", cell: ({ events }) => chips(events), class: "fluid" },
      { title: "Actions", cell: (webhook) => actionsFor(webhook, list.refresh), class: "actions" },
    ],
    read: () => get("/v1/webhooks", { signal }),
    whenEmpty: () =>
      empty("No webhooks yet", h("p", "A webhook posts your sandboxes' events to a URL of yours.")),
  });
  const create = changeButton("New webhook", createWebhook, list.refresh, "primary");
  return h("div.page", heading("Webhooks", create), list.element);
}
