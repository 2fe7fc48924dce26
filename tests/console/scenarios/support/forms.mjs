// Filling in the console's dialogs, and what else the scenarios of its lists share.

import { ok } from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { OPERATOR_KEY, SERVER, press } from "../harness.mjs";

/** Fills the open dialog's fields by their labels, and presses `verb`. A boolean is for a box. */
export async function send(page, verb, values = {}) {
  const dialog = page.getByRole("dialog");
  for (const [label, value] of Object.entries(values)) {
    const control = dialog.getByLabel(label, { exact: true });
    await (typeof value === "boolean" ? control.setChecked(value) : control.fill(value));
  }
  await press(dialog, verb);
}

/** Like `send`, and then waits for the dialog to close. */
export async function answer(page, verb, values) {
  await send(page, verb, values);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

/** Like `send`, for values that the dialog must refuse with `hasText`. */
export async function refused(page, verb, values, hasText) {
  await send(page, verb, values);
  await page.getByRole("dialog").getByRole("alert").filter({ hasText }).waitFor();
}

export const gone = (locator) => locator.waitFor({ state: "detached" });

export const goTo = (page, name) => press(page.getByLabel("Sections"), name, "link");

export async function openedSandbox(page) {
  await page.waitForURL(/#\/sandboxes\/\w+$/);
  return page.url().split("/").at(-1);
}

export async function downloaded(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, button)]);
  return readFile(await download.path(), "utf8");
}

/** The native API, with the operator's key. */
export async function operator(line, body) {
  const [method, path] = line.split(" ");
  const options = { method, headers: { "X-API-Key": OPERATOR_KEY }, body: JSON.stringify(body) };
  const response = await fetch(SERVER + path, options);
  const text = await response.text();
  ok(response.ok, text);
  return text && JSON.parse(text);
}
