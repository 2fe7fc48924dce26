// Short texts in a table's cells.

import { h } from "./dom.js";
import { visible } from "./format.js";

/** A badge whose tone is "good", "warn", "bad", "busy" or none. */
export const toned = (tone, text) => h("span.badge", { class: tone }, text);

/** A name that a user or a guest chose. */
export const named = (name) => h("span.mono", visible(name));

export const count = (number) => number.toLocaleString("en", { maximumFractionDigits: 2 });
