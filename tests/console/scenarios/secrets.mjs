// A secret is made, rotated and deleted. The gateway uses its value, which never comes back.

import { deepEqual, equal } from "node:assert/strict";
import { Sandbox, Secret } from "e2b";
import { api, press, rowWith, scenario, signIn } from "./harness.mjs";
import { answer, gone, refused } from "./support/forms.mjs";

const [FIRST, SECOND] = ["first-value", "the-second-value"];

await scenario(async (page) => {
  const answers = [];
  page.on("response", (response) => {
    if (response.url().includes("/v1/secrets")) answers.push(response.text().catch(() => ""));
  });
  await signIn(page, { at: "#/secrets" });
  await press(page, "New secret");
  await answer(page, "Create", { Name: "token", Value: FIRST, "Hosts that may get it": "a.test" });
  const row = rowWith(page, Secret.fill("token"));
  await row.getByText("a.test").waitFor();

  // The origin echoes the header, and the gateway masks each byte of the value.
  const headers = { Authorization: Secret.fill("token") };
  const network = { rules: { "a.test": [{ transform: { headers } }] } };
  const sandbox = await Sandbox.create({ network, timeoutMs: 900_000 });
  const sent = async () =>
    JSON.parse((await sandbox.commands.run("curl -sS https://a.test/")).stdout).authorization;
  equal(await sent(), "*".repeat(FIRST.length));

  await press(page, "New secret");
  await refused(page, "Create", { Name: "Token", Value: SECOND }, "already a secret");
  await answer(page, "Cancel");
  await press(row, "Rotate");
  equal(await page.getByLabel("Value", { exact: true }).inputValue(), "");
  await answer(page, "Rotate", { Value: SECOND });
  equal((await Secret.getInfo("token")).version, 2);
  equal(await sent(), "*".repeat(SECOND.length));
  deepEqual((await api("GET /v1/secrets/token")).hosts, ["a.test"]);

  await page.getByLabel("Scope").selectOption("One sandbox");
  await gone(row);
  await page.getByLabel("Sandbox's id").fill(sandbox.sandboxId);
  await press(page, "New secret");
  await answer(page, "Create", { Name: "token", Value: FIRST });
  equal(await sent(), "*".repeat(FIRST.length));
  await press(row, "Delete");
  await answer(page, "Delete");
  await gone(row);
  equal(await Secret.exists("token"), true);

  await page.getByLabel("Scope").selectOption("The whole team");
  await press(row, "Delete");
  await answer(page, "Delete");
  equal(await Secret.exists("token"), false);

  const stored = await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]));
  const seen = [await page.content(), stored, ...(await Promise.all(answers))].join();
  deepEqual(
    [seen.includes("placeholder"), seen.includes(FIRST), seen.includes(SECOND)],
    [true, false, false],
  );
});
