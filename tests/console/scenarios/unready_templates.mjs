// A create from a template that cannot be started says why, and what to do.

import { deepEqual, equal } from "node:assert/strict";
import { api, press, rowWith, scenario, signIn } from "./harness.mjs";

await scenario(async (page) => {
  const template = page.getByRole("dialog").getByLabel("Template", { exact: true });
  await api("POST /v1/templates/broken/builds", { run: ["exit 7"] });
  await api("POST /v1/templates/tagged:v1/builds", {});
  await signIn(page, { at: "#/templates" });
  await rowWith(page, "broken").getByText("error").waitFor();
  await rowWith(page, "tagged").getByText("ready").waitFor();
  await api("POST /v1/templates/slow/builds", { run: ["sleep 600"] });
  await rowWith(page, "slow").getByText("building").waitFor();
  equal(
    await rowWith(page, /broken|slow/)
      .getByRole("button", { name: "New sandbox" })
      .count(),
    0,
  );

  await press(rowWith(page, "tagged"), "New sandbox");
  equal(await template.inputValue(), "tagged:v1");
  await page.locator("datalist option[value='tagged:v1']").waitFor({ state: "attached" });
  equal(await page.locator("option[value=slow], option[value=broken], [value=tagged]").count(), 0);
  for (const [name, reason] of Object.entries({
    slow: /^'slow' is still being built\./,
    broken: /^The build of 'broken' has failed\./,
    tagged: /^'tagged' has only other tags\. Use one of these names: tagged:v1$/,
  })) {
    await template.fill(name);
    await press(page, "Create");
    await page.getByRole("dialog").getByRole("alert").filter({ hasText: reason }).waitFor();
  }
  await api("DELETE /v1/templates/slow");

  await template.fill("tagged:v1");
  await press(page, "Create");
  await page.getByRole("heading").getByText("running").waitFor();
  const { items } = await api("GET /v1/sandboxes");
  deepEqual(
    items.map((each) => each.template),
    ["tagged"],
  );
});
