// Numbers, times and untrusted text, as people read them.

import { serverTime } from "../client/clock.js";
import { h } from "./dom.js";

export const MIB = 2 ** 20;

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const SPANS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];
const UNSEEN = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;
const COLOURS = /\x1b\[[0-9;?]*[A-Za-z]/g;
const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });

export function bytes(count) {
  const fitting = UNITS.findIndex((_, power) => Math.round(count / 1024 ** power) < 1024);
  const power = fitting < 0 ? UNITS.length - 1 : fitting;
  const amount = count / 1024 ** power;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))} ${UNITS[power]}`;
}

export const size = ({ cpus, memory_mb }) => `${cpus} CPU · ${bytes(memory_mb * MIB)}`;

/** In its largest unit and the next, as in "1 h 59 min". */
export function duration(seconds) {
  const index = SPANS.findIndex(([length]) => seconds >= length || length === 1);
  const [[length, unit], [smaller, smallerUnit] = []] = SPANS.slice(index);
  const rest = Math.floor((seconds % length) / smaller);
  return `${Math.floor(seconds / length)} ${unit}${rest ? ` ${rest} ${smallerUnit}` : ""}`;
}

/** Spells out the characters with which a name could hide a part of itself, or reverse it. */
export const visible = (text) =>
  text.replace(UNSEEN, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** A program's output, less its colours. */
export const plain = (text) => visible(text.replace(COLOURS, "").replace(/\r\n?/g, "\n"));

/** The time of day, and the date too if that is not today. */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? CLOCK.format(date) : `${DAY.format(date)} ${CLOCK.format(date)}`;
}

/** "3 min ago" or "in 20 s", which keeps itself up to date. */
export const relative = (time) =>
  h("time.relative", { datetime: time, title: new Date(time).toLocaleString() }, fromNow(time));

function fromNow(time) {
  const seconds = (Date.parse(time) - serverTime()) / 1000;
  if (Math.abs(seconds) < 2) return "now";
  const span = Math.abs(seconds);
  const text = duration(span < 60 ? span : span - (span % 60));
  return seconds > 0 ? `in ${text}` : `${text} ago`;
}

setInterval(() => {
  for (const each of document.querySelectorAll("time.relative")) {
    const text = fromNow(each.dateTime);
    if (each.textContent !== text) each.textContent = text;
  }
}, 1000);
