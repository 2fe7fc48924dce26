// Each change of state, made in the console or elsewhere, shows without a reload.

import { deepEqual, equal } from "node:assert/strict";
import { api, create, press, rowWith, scenario, signIn } from "./harness.mjs";

await scenario(async (page) => {
  await signIn(page);
  await page.getByText("No sandboxes yet").waitFor();
  const { id } = await create({ metadata: { job: "nightly" } });
  const other = await create();
  const row = rowWith(page, id);
  await rowWith(page, other.id).waitFor();

  await row.getByRole("button", { name: "Pause" }).focus();
  await page.keyboard.press("Enter");
  await row.getByText("paused").waitFor();
  await page.keyboard.press("Enter"); // The focus has stayed, and is now on Wake.
  await row.getByText("running").waitFor();

  await page.keyboard.press("/");
  await page.keyboard.type("job=night");
  deepEqual(await page.locator("tbody a").allInnerTexts(), [id]);
  await api(`DELETE /v1/sandboxes/${other.id}`);

  await press(page, id, "link");
  const state = (name) => page.getByRole("heading").getByText(name).waitFor();
  await press(page, "Suspend");
  await press(page.getByRole("dialog"), "Suspend");
  await state("suspended");
  equal((await api(`GET /v1/sandboxes/${id}`)).state, "suspended");
  await press(page, "Wake");
  await state("running");
  await press(page, "Deadline");
  await page.getByLabel("Minutes from now").fill("50");
  await press(page, "Move");
  await page.getByText(/ends in 4\d min/).waitFor();
  await press(page, "Fork");
  const fork = await page.locator(".toast a").innerText();

  await press(page, "Kill");
  await page.keyboard.press("Escape");
  equal((await api(`GET /v1/sandboxes/${id}`)).state, "running");
  await press(page, "Kill");
  await press(page.getByRole("dialog"), "Kill");
  await state("deleted");
  deepEqual(
    (await api("GET /v1/sandboxes")).items.map((each) => each.id),
    [fork],
  );

  await page.evaluate(() => history.back());
  await press(page, "New sandbox");
  await page.getByLabel("Template", { exact: true }).fill("missing");
  await press(page, "Create");
  await page.getByRole("dialog").getByRole("alert").filter({ hasText: "missing" }).waitFor();
});
