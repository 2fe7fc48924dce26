// Modal dialogs. The browser keeps the focus inside, and Escape closes them.

import { h, put } from "./dom.js";
import { errorNotice } from "./feedback.js";
import { Submission } from "./submission.js";

/**
 * Shows a form, which stays open if `submit(values)` fails. Resolves to what that returned, or to
 * undefined if the user backed out.
 *
 * With `undo(result)`, Cancel leaves nothing behind even once the form has been sent, and `submit`
 * must be safe to repeat, as `callOnce` is. Without it, a form that has been sent can only be
 * closed, and the user is told how it ended.
 */
export function ask({ title, body, verb, isDangerous = false, submit = () => true, undo }) {
  const notice = errorNotice();
  const accept = h(isDangerous ? "button.primary.danger" : "button.primary", verb);
  const cancel = h("button", { type: "button", onclick: () => close() }, "Cancel");
  const form = h("form", { onsubmit }, h("h2", title), body, notice.element);
  form.append(h("footer", cancel, accept));
  const dialog = h("dialog", { "aria-label": title }, form);
  const close = () => dialog.close();
  const submission = new Submission({ verb, submit, undo });
  let accepted = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (accept.ariaBusy) return;
    showBusy(true);
    try {
      const result = await submission.send(Object.fromEntries(new FormData(form)));
      if (dialog.open) accepted = { result };
      close();
    } catch (error) {
      notice.show(error.mayHaveActed && !undo ? new Error(inDoubt(error)) : error);
    }
    showBusy(false);
  }

  function showBusy(isBusy) {
    accept.ariaBusy = isBusy ? "true" : null;
    put(cancel, isBusy && !undo ? "Close" : "Cancel");
  }

  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", close);
  return new Promise((done) =>
    dialog.addEventListener("close", () => {
      removeEventListener("hashchange", close);
      dialog.remove();
      done(accepted ? accepted.result : submission.abandon());
    }),
  );
}

const inDoubt = ({ message }) =>
  `${message.replace(/\.?$/, ".")} The request may have gone ahead all the same.`;
