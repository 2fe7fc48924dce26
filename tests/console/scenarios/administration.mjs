// The operator makes a team, gives it a key and a quota, and takes all of that away again.

import { deepEqual, equal, rejects } from "node:assert/strict";
import { Sandbox } from "e2b";
import { OPERATOR_KEY, TEAM, press, rowWith, scenario, signIn } from "./harness.mjs";
import { answer, goTo, gone, operator, refused } from "./support/forms.mjs";

const NEW = `${TEAM}-new`;

await scenario(async (page) => {
  async function only(section) {
    await goTo(page, section);
    await page.getByRole("heading", { name: section, level: 1 }).waitFor();
    await page.getByRole("searchbox").fill(NEW);
  }
  async function makeKey(values) {
    await press(page, "New key");
    await page.getByRole("dialog").getByRole("combobox").selectOption(NEW);
    await answer(page, "Create", values);
    const key = await page.getByLabel("The new key").locator("pre").innerText();
    await press(page, "Done");
    equal((await page.content()).includes(key), false);
    return key;
  }

  await signIn(page, { key: OPERATOR_KEY });
  await only("Teams");
  await press(page, "New team");
  await refused(page, "Create", { Name: "No Good" }, "lower-case");
  await answer(page, "Create", { Name: NEW });
  await rowWith(page, NEW).getByText("active").waitFor();

  await only("Keys");
  const apiKey = await makeKey({ Label: "CI", "Days that it lasts, or a time such as 12h": "3" });
  await rowWith(page, "CI")
    .getByText(/^in (2 d 23 h|3 d)$/)
    .waitFor();
  const reader = await makeKey({ Label: "dashboard", "Read-only": true });
  const { sandboxId } = await Sandbox.create({ apiKey, timeoutMs: 900_000 });
  const list = async (apiKey) => (await Sandbox.list({ apiKey }).nextItems()).length;
  equal(await list(reader), 1);
  await rejects(Sandbox.create({ apiKey: reader }), /can only read/);
  await press(rowWith(page, "dashboard"), "Revoke");
  await answer(page, "Revoke");
  await gone(rowWith(page, "dashboard"));
  await rejects(list(reader), { name: "AuthenticationError" });

  await only("Quotas");
  await press(rowWith(page, NEW), "Edit");
  await operator(`PATCH /v1/quotas/${NEW}`, { volumes: 7 }); // As another operator might.
  await refused(page, "Save", { "Running sandboxes": "1.5" }, "whole number");
  await answer(page, "Save", { "Running sandboxes": "1", "Stored, MiB": "2 GiB", Snapshots: "" });
  await rowWith(page, NEW).getByText("2 GiB").waitFor();
  await rejects(Sandbox.create({ apiKey, retries: 0 }), /may have 1 running/);
  const quota = (await operator("GET /v1/quotas")).items.find(({ team }) => team === NEW);
  deepEqual([quota.stored_mb, quota.snapshots, quota.volumes], [2048, null, 7]);

  await only("Teams");
  await press(rowWith(page, NEW), "Act for it");
  await rowWith(page, sandboxId).waitFor();
  await only("Teams");
  await press(rowWith(page, NEW), "Delete");
  await refused(page, "Delete", { "Type its name to confirm": TEAM }, `Type ${NEW}`);
  equal(await list(apiKey), 1);
  const reloaded = page.waitForEvent("load");
  await page.getByLabel("Type its name").fill(NEW);
  await page.keyboard.press("Enter");
  await reloaded;
  equal(await page.getByRole("combobox", { name: "Team" }).inputValue(), "default");
  await rejects(list(apiKey), { name: "AuthenticationError" });

  await goTo(page, "Changes");
  for (const change of ["Made the team", "Revoked the key", "Set the quota", "Deleted the team"]) {
    await rowWith(page, new RegExp(`${change}.* ${NEW}`))
      .first()
      .waitFor();
  }
});
