// Cancel leaves nothing behind, and a second press after a lost answer makes nothing twice.

import { deepEqual, equal } from "node:assert/strict";
import { api, eventually, press, scenario, signIn } from "./harness.mjs";
import { holdAnswer, losingAnswer } from "./support/answers.mjs";

const CREATE = "POST /v1/sandboxes$";

await scenario(async (page) => {
  const dialog = page.getByRole("dialog");
  const sandboxes = async () => (await api("GET /v1/sandboxes")).items;
  const timeouts = async () => (await sandboxes()).map(({ timeout }) => timeout);
  const leavesNone = () => eventually(async () => (await sandboxes()).length === 0);
  async function pressInVain(verb, pattern) {
    await losingAnswer(page, pattern, () => press(dialog, verb));
    await dialog.getByRole("alert").filter({ hasText: "cannot be reached" }).waitFor();
  }
  await signIn(page);

  await press(page, "New sandbox");
  const answer = await holdAnswer(page, CREATE);
  await press(dialog, "Create");
  await answer.came();
  equal((await sandboxes()).length, 1);
  await press(dialog, "Cancel");
  await answer.pass();
  await page.getByText("Cancelled.").waitFor();
  deepEqual(await sandboxes(), []);

  await press(page, "New sandbox");
  await pressInVain("Create", CREATE);
  equal((await sandboxes()).length, 1);
  await page.keyboard.press("Escape");
  await leavesNone();

  await press(page, "New sandbox");
  await pressInVain("Create", CREATE);
  await page.getByLabel("Minutes to run").fill("20"); // The first sandbox is no longer wanted.
  await losingAnswer(page, "DELETE /v1/sandboxes/", () => press(dialog, "Create"));
  await dialog.locator("button.primary:not([aria-busy])").waitFor();
  await pressInVain("Create", CREATE);
  await dialog.locator("button.primary:not([aria-busy])").waitFor();
  const [{ id }] = await sandboxes();
  await press(dialog, "Create");
  await page.getByRole("heading").getByText(id).waitFor();
  deepEqual(await timeouts(), [1200]);

  await losingAnswer(page, "POST .*/fork$", () => press(page, "Fork"));
  await page.locator(".toast", { hasText: "cannot be reached" }).waitFor();
  await press(page, "Fork");
  await page.getByText("Forked as").waitFor();
  deepEqual(await timeouts(), [1200, 1200]);

  await press(page, "Deadline");
  const moved = await holdAnswer(page, "PUT .*/timeout$");
  await press(dialog, "Move");
  await press(dialog, "Close");
  await moved.pass();
  await page.getByText('"Move" had already been sent, and went ahead.').waitFor();
  await page.getByText(/ends in 2\d min/).waitFor();

  await press(page, "Kill");
  await pressInVain("Kill", "DELETE /v1/sandboxes/");
  await press(dialog, "Kill");
  await dialog.waitFor({ state: "detached" });
  deepEqual(await timeouts(), [1200]);
});
