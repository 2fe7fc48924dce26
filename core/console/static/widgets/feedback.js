// Telling the user what is going on, and what went wrong.

import { h, put } from "./dom.js";
import { visible } from "./format.js";

const TOAST_MS = 7000;
const MAX_TOASTS = 4;

/** A place for an error that lasts until its cause has gone. */
export function errorNotice() {
  const element = h("p.notice", { role: "alert", hidden: true });
  return {
    element,
    show(error) {
      if (error.name === "AbortError") return;
      if (element.textContent !== sentence(error)) put(element, sentence(error));
      element.hidden = false;
    },
    clear() {
      element.hidden = true;
    },
  };
}

export function toast(...content) {
  const element = lastingToast(content);
  element.classList.add("brief");
  const brief = document.querySelectorAll(".toast.brief");
  if (brief.length > MAX_TOASTS) brief[0].remove();
  setTimeout(() => element.remove(), TOAST_MS);
  return element;
}

/** It stays until the caller removes it. */
export function lastingToast(...content) {
  return document.getElementById("toasts").appendChild(h("div.toast", content));
}

/** For work that may fail while the user is looking elsewhere. */
export function toastFailure(lead, error) {
  const dismiss = h("button.small", { onclick: () => element.remove() }, "Dismiss");
  const element = lastingToast(lead, sentence(error), " ", dismiss);
  element.classList.add("bad");
}

export function toastError(error) {
  if (error.name !== "AbortError") toast(sentence(error)).classList.add("bad");
}

/** A button that is busy while `action` runs, and reports its failure. It keeps the focus. */
export function actionButton(label, action, attributes = {}) {
  async function onclick() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toastError(error);
    }
    button.ariaBusy = null;
  }
  const button = h("button", { type: "button", onclick, ...attributes }, label);
  return button;
}

const sentence = ({ message }) => visible(message.charAt(0).toUpperCase() + message.slice(1));
