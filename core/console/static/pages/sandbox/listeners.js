// A running sandbox's open ports and its screen. Whatever a port serves opens in a window of its
// own, in the sandbox's origin, and with no reference to the console's.

import { get } from "../../client/api.js";
import { keepFresh } from "../../client/fresh.js";
import { h, put } from "../../widgets/dom.js";
import { errorNotice } from "../../widgets/feedback.js";
import { muted } from "../../widgets/parts.js";
import { redraw } from "../../widgets/table.js";
import { screenCard } from "./screen.js";

const ENVD_PORT = 49983; // The server answers it, so a guest's own service there is out of reach.
const NOVNC_PORT = 6080;
const CHANGES_OF_STATE = ["wrong_state", "not_running", "not_found"];

export function listenersSection(view) {
  const { signal, path, watch, isRunning } = view;
  const [notice, ports, screen] = [errorNotice(), h("div"), screenCard(view)];
  const card = h("div.card.section", h("h2", "Open ports"), notice.element, ports);
  const element = h("div.stack", { hidden: true }, screen.element, card);
  let [sandbox, shown] = [null, null];

  const refresh = keepFresh({ signal, seconds: 3, notice }, async () => {
    if (!isRunning() || !element.checkVisibility()) return;
    const found = await get(`${path}/listeners`, { signal }).catch((error) => {
      if (!CHANGES_OF_STATE.includes(error.code)) throw error;
    });
    if (!found || shown === JSON.stringify(found)) return;
    shown = JSON.stringify(found);
    const open = found.ports.filter(({ port }) => port !== ENVD_PORT);
    const items = open.map((each) => h("li", portOf(sandbox, each)));
    redraw(ports, open.length ? h("ul.ports", items) : muted("No program is listening."));
    const stream = open.find(({ port }) => port === NOVNC_PORT);
    const canControl = stream && !obstacleTo(sandbox, stream);
    const viewer = "/vnc.html?autoconnect=true&resize=scale";
    screen.show(found.displays, canControl && link(sandbox, NOVNC_PORT, viewer, "Take control"));
  });
  watch((latest) => {
    sandbox = latest;
    element.hidden = !isRunning();
    refresh();
  });
  put(ports, muted("Looking…"));
  return { element, refresh };
}

function portOf(sandbox, listener) {
  const obstacle = obstacleTo(sandbox, listener);
  if (obstacle) return [h("span.mono", listener.port), muted(` ${obstacle}`)];
  return h("span.mono", link(sandbox, listener.port, "/", listener.port));
}

function obstacleTo({ ports }, { loopback }) {
  if (loopback && !ports.loopback) return "is on loopback, which is not served";
  return ports.public ? null : "needs the traffic token";
}

function link({ host }, port, path, label) {
  const href = `${location.protocol}//${host.replace("{port}", port)}${path}`;
  return h("a.outward", { href, target: "_blank", rel: "noopener noreferrer" }, label);
}
