// A snapshot is taken, started from, rolled back to and deleted.

import { deepEqual, equal } from "node:assert/strict";
import { Sandbox } from "e2b";
import { press, rowWith, scenario, signIn } from "./harness.mjs";
import { answer, goTo, gone, openedSandbox, refused } from "./support/forms.mjs";

await scenario(async (page) => {
  const sandbox = await Sandbox.create({ timeoutMs: 900_000 });
  const id = sandbox.sandboxId;
  const listed = async () => (await sandbox.listSnapshots().nextItems()).length;
  await sandbox.files.write("note", "good");

  await signIn(page, { at: `#/sandboxes/${id}` });
  await press(page, "Snapshot");
  await answer(page, "Take", { Name: "draft" });
  await goTo(page, "Snapshots");
  const row = rowWith(page, "draft:default");
  await row.getByRole("link", { name: id }).waitFor();
  equal(await listed(), 1);

  await sandbox.files.write("note", "bad");
  await press(page, "Take a snapshot");
  await refused(page, "Take", { "Running sandbox": id, Name: "draft" }, "is in use");
  await answer(page, "Take", { Name: "draft:later" });
  await rowWith(page, "draft:later").waitFor();
  await page.getByRole("searchbox").fill(":def");
  await gone(rowWith(page, "draft:later"));

  await press(row, "Roll back");
  await answer(page, "Roll back");
  equal(await sandbox.files.read("note"), "good");

  await press(row, "New sandbox");
  await answer(page, "Create");
  const copy = await Sandbox.connect(await openedSandbox(page));
  deepEqual([copy.sandboxId === id, await copy.files.read("note")], [false, "good"]);

  await goTo(page, "Snapshots");
  await press(row, "Delete");
  await answer(page, "Cancel");
  equal(await listed(), 2);
  await press(row, "Delete");
  await answer(page, "Delete");
  await gone(row);
  equal(await listed(), 1);

  await sandbox.createSnapshot({ name: "from-the-sdk" });
  await rowWith(page, "from-the-sdk").waitFor();
});
