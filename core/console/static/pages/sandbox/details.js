// How a sandbox is set up.

import { h, put } from "../../widgets/dom.js";
import { duration, relative } from "../../widgets/format.js";
import { chips, empty, facts } from "../../widgets/parts.js";
import { labelsOf } from "./naming.js";

export function detailsPanel({ watch }) {
  const element = h("div.card");
  watch((sandbox) => {
    put(element, sandbox.state === "deleted" ? empty("Nothing is left of it") : describe(sandbox));
  });
  return { element };
}

function describe(sandbox) {
  const { network, ports } = sandbox;
  const listed = (texts) => texts.length > 0 && chips(texts);
  return facts({
    Template: sandbox.template,
    Started: relative(sandbox.started_at),
    Metadata: listed(labelsOf(sandbox)),
    Timeout: `${duration(sandbox.timeout)}, which a wake or a fork gives it`,
    "At its deadline": sandbox.on_timeout === "kill" ? "It is killed" : "It is paused",
    "Wakes on traffic": sandbox.wake_on_traffic ? "Yes" : "No",
    "When woken": !sandbox.has_memory && "It boots again from its disk",
    Internet: network.internet ? "Open" : "Blocked",
    Allowed: listed(network.allow),
    Denied: listed(network.deny),
    "Headers added for": listed(Object.keys(network.headers)),
    Proxy: network.proxy?.address,
    Ports: [h("span.mono", sandbox.host), ports.public ? ", public" : ", with the traffic token"],
  });
}
