// What a sandbox used is plotted, divided by its metadata, and saved as CSV.

import { deepEqual, equal, match, ok } from "node:assert/strict";
import { Sandbox } from "e2b";
import {
  OPERATOR_KEY,
  TEAM,
  api,
  eventually,
  press,
  rowWith,
  scenario,
  signIn,
} from "./harness.mjs";
import { downloaded } from "./support/forms.mjs";

await scenario(async (page) => {
  const plot = (name) => page.getByRole("figure", { name, exact: true });
  await signIn(page, { at: "#/usage" });
  await page.getByText("Nothing was used").waitFor();
  equal(await plot("Received").locator(".bars").first().getAttribute("d"), "");

  const sandbox = await Sandbox.create({ metadata: { project: "apollo" }, timeoutMs: 900_000 });
  await sandbox.commands.run("curl -sS -o /dev/null http://a.test/big");
  await sandbox.kill();
  await plot("Received").getByText("8 MiB", { exact: true }).waitFor();
  match(await plot("Received").locator(".bars").first().getAttribute("d"), /^M/);
  await eventually(async () => (await api("GET /v1/usage")).items.at(-1).sandbox_seconds > 0);

  await page.getByLabel("Divide by").fill("project");
  await press(page, "Show");
  await rowWith(page, "apollo").getByText("8 MiB").waitFor();
  const [titles, ...lines] = (await downloaded(page, "Download CSV")).trim().split("\r\n");
  match(titles, /^day,team,value,sandbox_seconds,/);
  const cells = lines.at(-1).split(",");
  deepEqual(cells.slice(1, 3), [TEAM, "apollo"]);
  ok(Number(cells.at(-1)) >= 8 * 2 ** 20, lines.at(-1));

  await page.getByLabel("To, or today").fill("2001-01-01");
  await press(page, "Show");
  await page.getByRole("alert").getByText("The first day is after the last.").waitFor();
  equal(await page.getByLabel("All teams").count(), 0);

  await press(page, "Sign out");
  await page.getByLabel("API key").waitFor();
  await signIn(page, { key: OPERATOR_KEY, at: "#/usage" });
  await page.getByLabel("All teams").check();
  await page.getByLabel("Divide by").fill("project");
  await press(page, "Show");
  await rowWith(page, `${TEAM} · apollo`).first().waitFor();
});
