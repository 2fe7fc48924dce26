// How a sandbox is set up and what it offers, or what became of it.

import { session } from "../../client/session.js";
import { h, put } from "../../widgets/dom.js";
import { duration, relative, visible } from "../../widgets/format.js";
import { chips, facts } from "../../widgets/parts.js";
import { linkTo } from "../volume/naming.js";
import { listenersSection } from "./listeners.js";
import { endingOf } from "./timeline.js";

const LONG_VALUE = 400; // A value with more characters scrolls in a box of its own.

export function detailsPanel(view) {
  const [setUp, metadata] = [h("div.card"), h("div")];
  const listeners = !session.me.read_only && listenersSection(view);
  const element = h("div.stack", listeners?.element, setUp, metadata);
  let shownMetadata;
  view.watch((sandbox) => {
    if (sandbox.state === "deleted") return put(element, endingOf(sandbox.timeline));
    put(setUp, describe(sandbox));
    // Drawing it again would lose the reader's place in a long value.
    if (shownMetadata === JSON.stringify(sandbox.metadata)) return;
    shownMetadata = JSON.stringify(sandbox.metadata);
    put(metadata, metadataCard(sandbox.metadata));
  });
  return { element, onOpen: listeners?.refresh };
}

function describe(sandbox) {
  const { network, ports, volumes } = sandbox;
  const listed = (texts) => texts.length > 0 && chips(texts);
  return facts({
    Template: sandbox.template,
    Started: relative(sandbox.started_at),
    Timeout: `${duration(sandbox.timeout)}, which a wake or a fork gives it`,
    "At its deadline": sandbox.on_timeout === "kill" ? "It is killed" : "It is paused",
    "Wakes on traffic": sandbox.wake_on_traffic ? "Yes" : "No",
    "When woken": !sandbox.has_memory && "It boots again from its disk",
    Volumes: volumes.length > 0 && volumes.map(mountOf),
    Internet: network.internet ? "Open" : "Blocked",
    Allowed: listed(network.allow),
    Denied: listed(network.deny),
    "Headers added for": listed(Object.keys(network.headers)),
    Proxy: network.proxy?.address,
    Ports: [h("span.mono", sandbox.host), ports.public ? ", public" : ", with the traffic token"],
  });
}

const mountOf = ({ name, path, read_only }) =>
  h("div", linkTo(name), " at ", h("span.mono", visible(path)), read_only && ", read only");

function metadataCard(metadata) {
  function pair([key, value]) {
    const text = visible(value);
    const isLong = text.length > LONG_VALUE || text.split("\n").length > 8;
    return [h("dt", visible(key)), h("dd", isLong ? h("div.long", { tabindex: 0 }, text) : text)];
  }
  const pairs = Object.entries(metadata).sort(([a], [b]) => a.localeCompare(b));
  if (!pairs.length) return null;
  return h("div.card.section", h("h2", "Metadata"), h("dl.metadata", pairs.map(pair)));
}
