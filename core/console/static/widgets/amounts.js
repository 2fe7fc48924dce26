// Amounts as people type them. Each reader takes all of the text or throws, so a unit is never lost.

import { h } from "./dom.js";
import { duration } from "./format.js";

const SECONDS = unitsOf({
  "s sec secs second seconds": 1,
  "m min mins minute minutes": 60,
  "h hr hrs hour hours": 3600,
  "d day days": 86400,
  "w week weeks": 604800,
});
// As on the command line, a GB of memory is a GiB.
const MEBIBYTES = unitsOf({ "m mb mi mib": 1, "g gb gi gib": 1024, "t tb ti tib": 1024 ** 2 });
const CPUS = unitsOf({ "cpu cpus vcpu vcpus core cores": 1 });

// A comma is a decimal point, except in "1,024", where it could as well separate thousands.
const TERM = /(\d*\.\d+|\d+,\d\d?(?!\d)|\d+)\s*([a-z]*)\s*/gy;

/** Not of type "number", from which a browser silently drops the letters that are typed. */
export const amountInput = (attributes) =>
  h("input", { autocomplete: "off", spellcheck: "false", ...attributes });

// Each of these returns null for a field that is left empty.

export const secondsFrom = reader({
  subject: "time",
  units: SECONDS,
  bare: 60,
  advice: "Write minutes, or a time of whole seconds such as 90s, 2h or 1h 30m.",
});

/** Like `secondsFrom`. It gives the limit in minutes, as the field does. */
export function secondsUpTo(most, typed) {
  const seconds = secondsFrom(typed);
  if (seconds <= most) return seconds;
  const limit =
    most < 3600 ? duration(most) : `${Math.floor(most / 60)} minutes (${duration(most)})`;
  throw new Error(`The time cannot be "${typed.trim()}". This server allows ${limit} at most.`);
}

export const mebibytesFrom = reader({
  subject: "memory",
  units: MEBIBYTES,
  advice: "Write a whole number of MiB, or a size such as 2 GiB.",
});

export const sizeFrom = reader({
  subject: "size",
  units: MEBIBYTES,
  advice: "Write a whole number of MiB, or a size such as 2 GiB.",
});

export const cpusFrom = reader({
  subject: "number of CPUs",
  units: CPUS,
  advice: "Write a whole number from 1 up.",
});

function reader({ subject, units, bare = 1, advice }) {
  return (typed) => {
    const text = typed.normalize("NFKC").trim().toLowerCase();
    if (!text) return null;
    const terms = [...text.matchAll(TERM)];
    const scaleOf = (unit) => (unit === "" && terms.length === 1 ? bare : units.get(unit));
    const amounts = terms.map(([, number, unit]) => number.replace(",", ".") * scaleOf(unit));
    const total = Number(amounts.reduce((sum, each) => sum + each, 0).toFixed(6));
    const isAllRead = terms.map(([term]) => term).join("") === text;
    if (isAllRead && Number.isSafeInteger(total) && total > 0) return total;
    throw new Error(`The ${subject} cannot be "${typed.trim()}". ${advice}`);
  };
}

function unitsOf(scales) {
  const spellings = ([names, scale]) => names.split(" ").map((name) => [name, scale]);
  return new Map(Object.entries(scales).flatMap(spellings));
}
