// How a volume is referred to on any page.

import { h } from "../../widgets/dom.js";
import { MIB, bytes } from "../../widgets/format.js";

export const linkTo = (name) => h("a.mono", { href: `#/volumes/${name}` }, name);

export const kindOf = ({ is_snapshot }) => (is_snapshot ? "Snapshot" : "Volume");

export const fullness = ({ used_bytes, size_mb }) =>
  `${bytes(used_bytes)} of ${bytes(size_mb * MIB)}`;
