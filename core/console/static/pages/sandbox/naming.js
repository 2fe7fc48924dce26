// How a sandbox is referred to on any page.

import { h } from "../../widgets/dom.js";
import { duration } from "../../widgets/format.js";

export const addressOf = (id) => `#/sandboxes/${id}`;

export const linkTo = (id) => h("a.mono", { href: addressOf(id) }, id);

export const labelsOf = ({ metadata }) => Object.entries(metadata).map((pair) => pair.join("="));

/** What a wake or a fork gives it. */
export const lifeOf = ({ timeout, on_timeout }) =>
  `runs for ${duration(timeout)} and is then ${on_timeout === "kill" ? "deleted" : "paused"}`;
