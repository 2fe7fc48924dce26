// A read-only key sees the team's things, and is offered no button that would be refused.

import { deepEqual } from "node:assert/strict";
import { Sandbox, Secret, Volume } from "e2b";
import { TEAM, api, rowWith, scenario, signIn } from "./harness.mjs";
import { goTo, operator } from "./support/forms.mjs";

await scenario(async (page) => {
  const sandbox = await Sandbox.create({ timeoutMs: 900_000 });
  await sandbox.createSnapshot({ name: "seen" });
  await Secret.create("seen", "value");
  const volume = await Volume.create("seen");
  const webhook = { name: "seen", url: "http://a.test/", secret: "s", events: ["paused"] };
  await api("POST /v1/webhooks", webhook);
  const { key } = await operator("POST /v1/keys", { team: TEAM, read_only: true });

  await signIn(page, { key, at: `#/sandboxes/${sandbox.sandboxId}` });
  await page.getByText("At its deadline").waitFor();
  deepEqual(await page.getByRole("main").getByRole("button").allInnerTexts(), []);
  deepEqual(await page.getByRole("tab").allInnerTexts(), ["Details", "Egress", "Timeline", "Log"]);
  const rows = { Sandboxes: sandbox.sandboxId, Templates: "base" };
  for (const section of [...Object.keys(rows), "Snapshots", "Volumes", "Secrets", "Webhooks"]) {
    await goTo(page, section);
    await rowWith(page.getByRole("table", { name: section }), rows[section] ?? "seen").waitFor();
    deepEqual(await page.getByRole("main").getByRole("button").allInnerTexts(), []);
  }
  await Volume.destroy(volume.volumeId);
});
