// The operator follows a link to any team's sandbox. A team learns nothing of another's.

import { equal } from "node:assert/strict";
import { Sandbox } from "e2b";
import { OPERATOR_KEY, TEAM, press, scenario, signIn } from "./harness.mjs";
import { answer, operator } from "./support/forms.mjs";

await scenario(async (page) => {
  const sandbox = await Sandbox.create({ timeoutMs: 900_000 });
  const at = `#/sandboxes/${sandbox.sandboxId}`;
  const state = (name) => page.getByRole("heading").getByText(name, { exact: true }).waitFor();
  const picker = page.getByRole("combobox", { name: "Team" });
  const follow = (hash) => page.evaluate((hash) => (location.hash = hash), hash);

  const { key } = await operator("POST /v1/keys", { team: `${TEAM}-stranger` });
  await signIn(page, { key, at });
  await state("not found");
  equal((await page.getByRole("main").innerText()).includes(TEAM), false);
  await press(page, "Sign out");
  await page.getByLabel("API key").waitFor();

  await signIn(page, { key: OPERATOR_KEY, at });
  await state("running");
  equal(await picker.inputValue(), TEAM);
  await press(page, "Kill");
  await answer(page, "Kill");
  await state("deleted");
  equal(await sandbox.isRunning(), false);

  await Promise.all([page.waitForEvent("load"), picker.selectOption("default")]);
  await page.getByRole("heading", { name: "Sandboxes", exact: true }).waitFor();
  await follow("#/sandboxes/nothing");
  await page.getByText("No team has such a sandbox").waitFor();
  await follow(at);
  await state("deleted");
  equal(await picker.inputValue(), TEAM);
});
