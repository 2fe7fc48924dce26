// Asking for a key, and finding out whose it is.

import { get } from "../client/api.js";
import { session } from "../client/session.js";
import { nextEvent, sleep } from "../client/waiting.js";
import { h } from "../widgets/dom.js";
import { errorNotice, toast } from "../widgets/feedback.js";
import { field } from "../widgets/parts.js";
import { brand } from "./frame.js";

const RETRY_MS = 2000;
const REFUSALS = ["unauthorized", "forbidden"];

/** Shows the form in `app` until a key works. A key is forgotten only if the server refuses it. */
export async function signIn(app) {
  const { element, form, key, notice } = signInForm();
  for (;;) {
    const [tried, submitted] = [session.key, nextEvent(form, "submit")];
    try {
      if (tried) return void (session.me = await identity());
    } catch (error) {
      if (session.key !== tried) continue;
      if (REFUSALS.includes(error.code)) {
        session.forget();
        key.value = "";
        notice.show(error);
      } else {
        notice.show(new Error(`${error.message.replace(/\.?$/, ".")} Trying again with your key.`));
      }
    }
    key.required = !session.key;
    if (!element.isConnected) app.replaceChildren(element);
    if (!session.key) key.focus();
    await Promise.race(session.key ? [submitted, sleep(RETRY_MS)] : [submitted]);
  }
}

/** The team that the operator last chose may have been deleted since. */
async function identity() {
  try {
    return await get("/v1/me");
  } catch (error) {
    if (!["not_found", "forbidden"].includes(error.code) || !session.dropTeam()) throw error;
    if (error.code === "not_found") toast(error.message);
    return get("/v1/me");
  }
}

function signInForm() {
  // It has no name, so that no submission could ever put it in an address.
  const key = h("input", { type: "password", autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
  const notice = errorNotice();

  function onsubmit(event) {
    event.preventDefault();
    if (key.value) session.remember(key.value.trim());
  }

  const form = h(
    "form.card",
    { onsubmit },
    h("h1", brand()),
    field("API key", key),
    notice.element,
    h("button.primary", "Sign in"),
    h(
      "p.muted",
      ["On the server, ", h("code", "space env"), " prints the first team's key, and "],
      [h("code", "space keys operator"), " the operator's. It is kept in this tab only."],
    ),
  );
  return { element: h("main.sign-in", form), form, key, notice };
}
