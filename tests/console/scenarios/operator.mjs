// The operator sees nodes, pools and any team. A team sees none of those.

import { equal } from "node:assert/strict";
import { hostname } from "node:os";
import { OPERATOR_KEY, TEAM, create, press, rowWith, scenario, signIn } from "./harness.mjs";

const NODES = process.env.NODES?.split(" ") ?? [hostname()];

await scenario(async (page) => {
  const { id } = await create();
  await signIn(page, { at: "#/nodes" });
  await page.getByRole("alert").filter({ hasText: "the operator's key" }).waitFor();
  equal(await page.getByRole("link", { name: "Nodes" }).count(), 0);
  equal(await page.getByRole("combobox", { name: "Team" }).count(), 0);
  await press(page, "Sign out");
  await page.getByLabel("API key").waitFor();

  await signIn(page, { key: OPERATOR_KEY, at: "#/nodes" });
  for (const name of NODES) {
    await rowWith(page.getByLabel("Nodes"), name).getByText("ready").waitFor();
  }
  await rowWith(page.getByLabel("Warm pools"), "base").first().waitFor();

  await press(page, "Sandboxes", "link");
  await page.locator(".table").waitFor();
  equal(await rowWith(page, id).count(), 0);
  await page.getByRole("combobox", { name: "Team" }).selectOption(TEAM);
  await rowWith(page, id).waitFor();

  const ground = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await ground();
  await page.emulateMedia({ colorScheme: "dark" });
  equal((await ground()) === light, false);
  await page.getByRole("combobox", { name: "Theme" }).selectOption("Light");
  await page.reload();
  await rowWith(page, id).waitFor();
  equal(await ground(), light);
});
