// Choosing the team that the operator acts for.

import { get } from "../client/api.js";
import { session } from "../client/session.js";
import { h, put } from "../widgets/dom.js";
import { toastError } from "../widgets/feedback.js";
import { mayStopTransfers } from "../widgets/transfers.js";

const teams = new EventTarget();

/** For a page that has made or deleted a team. */
export const teamsChanged = () => teams.dispatchEvent(new Event("change"));

/** Reloads the console for another team, at `address` if given. Resolves to false if it does not. */
export async function actFor(team, address) {
  if (!(await mayStopTransfers())) return false;
  session.actFor(team, address);
  return true;
}

/** An option for each team. It reports a failure itself, and then resolves to undefined. */
export function teamOptions() {
  const option = ({ name }) =>
    h("option", { value: name, selected: name === session.me.team }, name);
  const usable = ({ name, deleting }) => !deleting || name === session.me.team;
  return get("/v1/teams").then(({ items }) => items.filter(usable).map(option), toastError);
}

export function teamPicker() {
  async function onchange() {
    if (!(await actFor(picker.value))) picker.value = session.me.team;
  }
  async function fill() {
    const options = await teamOptions();
    const names = (each) => [...each].map(({ value }) => value).join();
    if (options && names(options) !== names(picker.options)) put(picker, options);
  }
  const picker = h("select", { onchange, onpointerenter: fill }, h("option", session.me.team));
  picker.addEventListener("focus", fill);
  teams.addEventListener("change", fill);
  fill();
  return picker;
}
