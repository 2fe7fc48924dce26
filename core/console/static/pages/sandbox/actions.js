// The buttons that change a sandbox's state.

import { call, callOnce, remove } from "../../client/api.js";
import { announce } from "../../client/events.js";
import { session } from "../../client/session.js";
import { amountInput, secondsUpTo } from "../../widgets/amounts.js";
import { ask } from "../../widgets/dialog.js";
import { h } from "../../widgets/dom.js";
import { actionButton, toast } from "../../widgets/feedback.js";
import { field } from "../../widgets/parts.js";
import { lifeOf, linkTo } from "./naming.js";

const ACTIONS = [
  { label: "Pause", states: ["running"], run: (id) => post(id, "pause"), isMain: true },
  { label: "Wake", states: ["paused", "suspended"], run: wake, isMain: true },
  { label: "Suspend", states: ["running", "paused"], run: suspend },
  { label: "Fork", states: ["running"], run: fork },
  { label: "Deadline", states: ["running"], run: setDeadline },
  { label: "Kill", states: ["running", "paused", "suspended"], run: kill, isMain: true },
];

export function actionsFor({ id, state }, { isBrief = false } = {}) {
  if (session.me.read_only) return [];
  const offered = ACTIONS.filter(
    (each) => each.states.includes(state) && (each.isMain || !isBrief),
  );
  const style = { class: isBrief && "small" };
  return offered.map(({ label, run }) =>
    actionButton(label, () => run(id).then(() => announce(id)), style),
  );
}

const post = (id, verb) => call("POST", `/v1/sandboxes/${id}/${verb}`);

async function wake(id) {
  toast(h("span.mono", id), ` ${lifeOf(await post(id, "wake"))}.`);
}

function suspend(id) {
  const submit = () => post(id, "suspend");
  if (session.me.runtime !== "container") return submit();
  const body = h("p", "A container keeps its files, but its processes end.");
  return ask({ title: "Suspend this sandbox?", body, verb: "Suspend", submit });
}

async function fork(id) {
  const [copy] = (await callOnce("POST", `/v1/sandboxes/${id}/fork`)).sandboxes;
  const carried = session.me.runtime === "container" && ", with its files alone";
  toast("Forked as ", linkTo(copy.id), carried, `. It ${lifeOf(copy)}.`);
}

function setDeadline(id) {
  const value = Math.min(30, Math.ceil(session.me.max_timeout / 60));
  const minutes = amountInput({ name: "minutes", value, required: true, pattern: ".*\\S.*" });
  return ask({
    title: "Move the deadline",
    body: field("Minutes from now, or a time such as 2h", minutes),
    verb: "Move",
    submit({ minutes }) {
      const json = { timeout: secondsUpTo(session.me.max_timeout, minutes) };
      return call("PUT", `/v1/sandboxes/${id}/timeout`, { json });
    },
  });
}

function kill(id) {
  return ask({
    title: "Kill this sandbox?",
    body: h("p", h("span.mono", id), " and all of its files will be deleted."),
    verb: "Kill",
    isDangerous: true,
    submit: () => remove(`/v1/sandboxes/${id}`),
  });
}
