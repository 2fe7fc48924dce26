// A desktop's screen. Only pixels reach the console: each picture is decoded onto a canvas.

import { request } from "../../client/api.js";
import { keepFresh } from "../../client/fresh.js";
import { stream } from "../../client/sse.js";
import { h, put } from "../../widgets/dom.js";
import { actionButton, errorNotice } from "../../widgets/feedback.js";
import { muted } from "../../widgets/parts.js";

const DESKTOP = /^(shared\/)?desktop$/;
const WATCH_ONLY = "To take control, start the desktop's stream with the SDK.";

// The template starts nothing by itself. This does what the desktop SDK does after a create.
const START = `export DISPLAY=:0
setsid Xvfb :0 -ac -screen 0 1024x768x24 -nolisten tcp -nolisten unix &> /dev/null &
until xdpyinfo &> /dev/null; do sleep 0.2; done
setsid startxfce4 &> /dev/null &`;

/** `show` takes the sandbox's displays, and a link that gives control of the first, if any. */
export function screenCard({ signal, path, watch, isRunning }) {
  const [notice, aside] = [errorNotice(), h("div")];
  const canvas = h("canvas.desktop", { role: "img", "aria-label": "The screen", hidden: true });
  const top = h("div.heading", h("h2", "Screen"), aside);
  const element = h("div.card.section", { hidden: true }, top, notice.element, canvas);
  let [display, isDesktop] = [undefined, false];
  watch(({ template }) => (isDesktop = DESKTOP.test(template)));

  const refresh = keepFresh({ signal, seconds: 1, notice }, async () => {
    if (display === undefined || !isRunning() || !element.checkVisibility()) return;
    const response = await request("GET", `${path}/screen`, { signal, query: { display } });
    const picture = await createImageBitmap(await response.blob());
    Object.assign(canvas, { width: picture.width, height: picture.height, hidden: false });
    canvas.getContext("2d").drawImage(picture, 0, 0);
    picture.close();
  });

  function show(displays, control) {
    [display] = displays;
    element.hidden = display === undefined && !isDesktop;
    if (display === undefined) {
      canvas.hidden = true;
      put(aside, actionButton("Start the desktop", start));
    } else put(aside, control || muted(WATCH_ONLY));
    refresh();
  }

  async function start() {
    const json = { command: START, timeout: 60 };
    for await (const event of stream("POST", `${path}/commands`, { signal, json })) {
      if (event.type === "exit" && event.status) throw new Error("The desktop did not start.");
    }
  }

  return { element, show };
}
