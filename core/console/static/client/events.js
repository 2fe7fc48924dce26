// The team's changes of state, from one stream that all pages share. A hidden tab gives it up,
// since nobody sees its changes.

import { stream } from "./sse.js";
import { sleep, untilVisible } from "./waiting.js";

const RETRY_MS = 2000;

const team = new EventTarget();

/** Calls back when a sandbox may have changed: the one with `id`, or without that, any. */
export function onChange({ signal, id }, callback) {
  const concerns = ({ detail }) => !id || !detail || detail === id;
  team.addEventListener("change", (event) => concerns(event) && callback(), { signal });
}

/** For a change that this tab has made. */
export const announce = (id) => tell("change", id);

export function onConnection(callback) {
  team.addEventListener("connection", ({ detail }) => callback(detail));
}

export async function followTeam() {
  let shown;
  document.addEventListener("visibilitychange", () => document.hidden && shown?.abort());
  for (;;) {
    await untilVisible();
    shown = new AbortController();
    await relay(shown.signal).catch(() => {});
    if (shown.signal.aborted) continue;
    tell("connection", false);
    await sleep(RETRY_MS);
  }
}

/** "listening" and "missed" name no sandbox, so after a gap every page reads afresh. */
async function relay(signal) {
  for await (const event of stream("GET", "/v1/events", { signal })) {
    if (event.type === "listening") tell("connection", true);
    tell("change", event.sandbox_id);
  }
}

const tell = (type, detail) => team.dispatchEvent(new CustomEvent(type, { detail }));
