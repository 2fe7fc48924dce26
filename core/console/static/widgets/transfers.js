// Uploads and downloads. They go on from page to page, and only the tab's end can stop them.

import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { lastingToast, toastFailure } from "./feedback.js";

const underWay = new Set();

/** Shows `activity` until `work` has ended. A failure is shown until the user dismisses it. */
export async function transfer(activity, work) {
  const shown = lastingToast(`${activity}…`);
  underWay.add(shown);
  try {
    await work();
  } catch (error) {
    toastFailure(`${activity} failed. `, error);
  } finally {
    underWay.delete(shown);
    shown.remove();
  }
}

/** For what reloads the console, such as signing out. Resolves to whether the user goes ahead. */
export async function mayStopTransfers() {
  if (!underWay.size) return true;
  const body = [...underWay].map(({ textContent }) => h("p", textContent));
  return ask({ title: "Stop these transfers?", body, verb: "Stop", isDangerous: true });
}

addEventListener("beforeunload", (event) => underWay.size && event.preventDefault());
// After a sign-out the key is gone, so the browser must not offer to stay on the page.
addEventListener("pagehide", () => underWay.clear());
