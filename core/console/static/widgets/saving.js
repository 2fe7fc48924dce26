// Giving the user a file.

import { h } from "./dom.js";

const TIME_TO_START_MS = 10_000;

/** The type is one that no browser renders, in case the user opens it instead. */
export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob.slice(0, blob.size, "application/octet-stream"));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), TIME_TO_START_MS);
}
