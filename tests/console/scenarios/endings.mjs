// A deleted sandbox's page says why it ended, and what went wrong before that.

import { equal, rejects } from "node:assert/strict";
import { Sandbox } from "e2b";
import { api, press, rowWith, scenario, signIn } from "./harness.mjs";

await scenario(async (page) => {
  const network = { allowOut: ["a.test"], denyOut: ["0.0.0.0/0"] };
  const sandbox = await Sandbox.create({ network, timeoutMs: 900_000 });
  const id = sandbox.sandboxId;
  await signIn(page, { at: `#/sandboxes/${id}` });
  await press(page, "Timeline", "tab");
  await rejects(sandbox.commands.run("curl -s http://b.test/"));
  await rowWith(page, "command failed").getByText("curl -s http://b.test/").waitFor();

  await press(page, "Details", "tab");
  await sandbox.setTimeout(1000);
  const details = page.getByRole("tabpanel", { name: "Details" });
  await details.getByText("ended", { exact: true }).waitFor();
  const { end_reason } = await api(`GET /v1/sandboxes/${id}/timeline`);
  equal(await sandbox.isRunning(), false);

  await page.reload();
  await page.getByRole("heading").getByText("deleted").waitFor();
  await details.locator("dd", { hasText: end_reason }).waitFor();
  await rowWith(details, "host refused").getByText("b.test").waitFor();
  await rowWith(details, "command failed").waitFor();
});
