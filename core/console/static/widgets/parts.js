// Small pieces that many pages share.

import { h } from "./dom.js";
import { actionButton, toast } from "./feedback.js";
import { visible } from "./format.js";

const TONES = {
  good: ["running", "ready", "allowed"],
  warn: ["paused", "failed", "dropped", "draining"],
  bad: ["refused", "error"],
  busy: ["building", "waiting", "starting"],
};

/** A state, as a word and a colour. */
export function badge(state) {
  const tone = Object.keys(TONES).find((tone) => TONES[tone].includes(state));
  return h("span.badge", { class: tone }, state);
}

export const heading = (title, ...controls) =>
  h("header.heading", h("h1", title), h("div.controls", controls));

export const empty = (title, ...rest) => h("div.empty", h("h2", title), rest);

export const field = (label, control) => h("label.field", h("span", label), control);

export const checkbox = (label, attributes) =>
  h("label.checkbox", h("input", { type: "checkbox", ...attributes }), label);

export const muted = (...content) => h("span.muted", content);

export const chips = (texts) =>
  h(
    "span.chips",
    texts.map(visible).map((text) => h("span.chip", { title: text }, text)),
  );

/** Terms and their values. A term with no value is left out. */
export const facts = (values) =>
  h(
    "dl.facts",
    Object.entries(values).map(([term, v]) => (v ? [h("dt", term), h("dd", v)] : null)),
  );

/** The key "/" leads to it. */
export function filterBox(label, oninput, signal) {
  const box = h("input.filter", {
    type: "search",
    maxlength: 512,
    placeholder: label,
    "aria-label": label,
    oninput,
  });
  function onKey(event) {
    if (event.key !== "/" || event.target.closest("input, textarea, dialog")) return;
    event.preventDefault();
    box.focus();
  }
  addEventListener("keydown", onKey, { signal });
  return box;
}

export function snippet(text) {
  const code = h("pre", { tabindex: 0 }, text);
  async function copy() {
    getSelection().selectAllChildren(code);
    // Only a page on HTTPS or localhost has the clipboard.
    await navigator.clipboard?.writeText(text);
    toast(navigator.clipboard ? "Copied." : "Selected. Copy it with the keyboard.");
  }
  return h("div.snippet", code, actionButton("Copy", copy, { class: "small" }));
}
