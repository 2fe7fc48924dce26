// What the pages that change things share: their buttons, their fields, and asking before deleting.

import { get, remove } from "../client/api.js";
import { session } from "../client/session.js";
import { ask } from "../widgets/dialog.js";
import { h } from "../widgets/dom.js";
import { actionButton } from "../widgets/feedback.js";

/** A button that a read-only key is not offered. `onDone` follows the action, however it ends. */
export function changeButton(label, action, onDone, kind = "small") {
  if (session.me.read_only) return null;
  const run = () => action().finally(() => onDone?.({ isUrgent: true }));
  return actionButton(label, run, { class: kind });
}

export const textInput = (name, attributes) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });

/** A password manager must not fill the console's own key into it. */
export const secretInput = (name, attributes) =>
  h("input", { name, type: "password", autocomplete: "new-password", ...attributes });

export const wordsIn = (text) => text.split(/[\s,]+/).filter(Boolean);

/** Resolves to true once it is gone. */
export const confirmDeletion = ({ title, body, verb = "Delete", path, query }) =>
  ask({
    title,
    body: h("p", body),
    verb,
    isDangerous: true,
    submit: () => remove(path, { query }),
  });

/** Resolves to null if there is no such thing. */
export const lookUp = (path, options) =>
  get(path, options).catch((error) => {
    if (error.code !== "not_found") throw error;
    return null;
  });
