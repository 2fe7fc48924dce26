// Events appear as they happen, and a webhook shows what came of each one that it was sent.

import { deepEqual, equal } from "node:assert/strict";
import { Sandbox } from "e2b";
import { api, press, rowWith, scenario, signIn } from "./harness.mjs";
import { answer, goTo, gone, refused } from "./support/forms.mjs";

const registered = () => api("GET /events/webhooks"); // The SDKs have no call for this route.

await scenario(async (page) => {
  await signIn(page, { at: "#/webhooks" });
  await press(page, "New webhook");
  const values = { Name: "billing", "Secret that signs each request": "s3same", updated: false };
  await refused(page, "Create", { ...values, URL: "ftp://a.test/" }, "must be http");
  await answer(page, "Create", { URL: "http://a.test/hook" });
  const [made] = await registered();
  deepEqual([made.name, made.url, made.events.length], ["billing", "http://a.test/hook", 5]);

  await goTo(page, "Events");
  await page.getByText("No events yet").waitFor();
  const sandbox = await Sandbox.create({ metadata: { job: "nightly" }, timeoutMs: 900_000 });
  await rowWith(page, "created").getByText("job=nightly").waitFor();
  await sandbox.setTimeout(600_000);
  await rowWith(page, "New deadline").getByRole("link", { name: sandbox.sandboxId }).waitFor();
  await page.getByLabel("Type of event").selectOption("updated");
  await gone(rowWith(page, "created"));
  await page.getByRole("searchbox").fill("another");
  await page.getByText("No event matches").waitFor();

  await goTo(page, "Webhooks");
  await press(page, "billing", "link");
  const created = rowWith(page, "created");
  await created.getByText("delivered").waitFor();
  await created.locator("summary").click();
  await created.getByText(`"e2b-webhook-id": "${made.id}"`).waitFor(); // The origin echoes headers.

  await press(page, "Edit");
  await answer(page, "Save", { URL: "http://nowhere.test/" });
  await sandbox.kill();
  await rowWith(page, "killed").getByText("failed", { exact: true }).waitFor();
  await page.getByLabel("Failed attempts only").check();
  await gone(created);
  equal(await rowWith(page, "updated").count(), 0);

  await press(page, "Turn off");
  await page.getByRole("button", { name: "Turn on" }).waitFor();
  equal((await registered())[0].enabled, false);
  await press(page, "Delete");
  await answer(page, "Delete");
  await page.getByText("No webhooks yet").waitFor();
  deepEqual(await registered(), []);
});
