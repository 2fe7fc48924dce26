// A form whose answer is lost says so, and a second press makes no second snapshot or webhook.

import { equal } from "node:assert/strict";
import { api, create, press, scenario, signIn } from "./harness.mjs";
import { losingAnswer } from "./support/answers.mjs";
import { answer, goTo, send } from "./support/forms.mjs";

await scenario(async (page) => {
  async function sendTwice(pattern, verb, values) {
    await losingAnswer(page, pattern, () => send(page, verb, values));
    await page.getByRole("alert").filter({ hasText: "may have gone ahead all the same" }).waitFor();
    await answer(page, verb);
  }
  const { id } = await create();
  await api(`POST /v1/sandboxes/${id}/snapshots`);
  await signIn(page, { at: `#/sandboxes/${id}` });

  await press(page, "Snapshot");
  await sendTwice("POST .*/snapshots$", "Take");
  const { items } = await api("GET /v1/snapshots");
  equal(items.length, 2);
  await page.getByText(`Took the snapshot ${items[0].name}`).waitFor();

  await goTo(page, "Webhooks");
  await press(page, "New webhook");
  const values = { Name: "once", URL: "http://a.test/", "Secret that signs each request": "s" };
  await sendTwice("POST /v1/webhooks$", "Create", values);
  equal((await api("GET /v1/webhooks")).items.length, 1);
});
