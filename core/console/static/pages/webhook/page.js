// One webhook, and what came of each event that it was sent.

import { keepFresh } from "../../client/fresh.js";
import { h, put } from "../../widgets/dom.js";
import { errorNotice } from "../../widgets/feedback.js";
import { clock, plain, visible } from "../../widgets/format.js";
import { named, toned } from "../../widgets/labels.js";
import { checkbox, empty, heading, muted } from "../../widgets/parts.js";
import { redraw } from "../../widgets/table.js";
import { lookUp } from "../changing.js";
import { eventBadge } from "../events.js";
import { listing, pageFrom } from "../listing.js";
import { linkTo } from "../sandbox/naming.js";
import { actionsFor, stateOf, withoutLogin } from "./actions.js";

const COLUMNS = [
  { title: "Time", cell: ({ event }) => muted(clock(event.time)) },
  { title: "Event", cell: ({ event }) => eventBadge(event.type) },
  { title: "Sandbox", cell: ({ event }) => linkTo(event.sandbox_id) },
  { title: "Result", cell: result },
  { title: "Attempts", cell: attemptsOf, class: "prose" },
];

export function webhookPage({ signal, id }) {
  const path = `/v1/webhooks/${id}`;
  const [notice, title, state] = [errorNotice(), h("span", "Webhook"), h("span")];
  const [actions, summary] = [h("div.controls"), h("p.summary")];
  const failedOnly = checkbox("Failed attempts only", { onchange: () => list.restart() });
  const list = listing({
    signal,
    label: "Deliveries",
    key: ({ event }) => event.id,
    columns: COLUMNS,
    read: (cursor) =>
      pageFrom(`${path}/deliveries`, { signal, cursor, failed: failedOnly.control.checked }),
    whenEmpty: () => empty(failedOnly.control.checked ? "No attempt has failed" : "Nothing yet"),
  });
  const content = h("div.stack", h("div.heading", h("h2", "Deliveries"), failedOnly), list.element);
  let shown;

  const refresh = keepFresh({ signal, seconds: 3, notice }, async () => {
    const webhook = await lookUp(path, { signal });
    if (shown === JSON.stringify(webhook)) return;
    shown = JSON.stringify(webhook);
    put(state, webhook && stateOf(webhook));
    put(summary, webhook && [named(withoutLogin(webhook.url)), ` · ${webhook.events.join(", ")}`]);
    redraw(actions, webhook && actionsFor(webhook, refresh, ""));
    if (webhook) put(title, visible(webhook.name));
    else put(content, h("div.card", empty("The team has no such webhook")));
  });

  const trail = [h("a.trail", { href: "#/webhooks" }, "Webhooks"), title, state];
  return h("div.page", h("div", heading(trail, actions), summary), notice.element, content);
}

function result({ attempts }) {
  return attempts.at(-1)?.failure === null ? toned("good", "delivered") : toned("bad", "failed");
}

const outcomeOf = ({ status, message, failure }) =>
  status ? `HTTP ${status}` : visible(message ?? failure);

function attemptsOf({ attempts }) {
  if (!attempts.length) return null;
  const described = (attempt) =>
    h(
      "li",
      muted(`${clock(attempt.time)} · ${attempt.duration_ms} ms · `),
      outcomeOf(attempt),
      attempt.body && h("pre", plain(attempt.body)),
    );
  const earlier = attempts.length > 1 && muted(` · ${attempts.length} attempts`);
  const summary = h("summary", outcomeOf(attempts.at(-1)), earlier);
  return h("details.attempts", summary, h("ol", attempts.toReversed().map(described)));
}
