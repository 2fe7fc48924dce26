// A volume is made, filled, mounted, copied and deleted.

import { deepEqual, equal } from "node:assert/strict";
import { Sandbox, Volume } from "e2b";
import { press, rowWith, scenario, signIn } from "./harness.mjs";
import { answer, downloaded, goTo, gone, openedSandbox, refused } from "./support/forms.mjs";

const names = async () => (await Volume.list()).map(({ name }) => name);
const connect = async (name) =>
  Volume.connect((await Volume.list()).find((each) => each.name === name).volumeId);

await scenario(async (page) => {
  await signIn(page, { at: "#/volumes" });
  await press(page, "New volume");
  const size = "Size in MiB, or a size such as 2 GiB";
  await refused(page, "Create", { Name: "data", [size]: "a lot" }, "The size cannot be");
  await answer(page, "Create", { [size]: "128 MiB" });
  await rowWith(page, "of 128 MiB").waitFor();
  const volume = await connect("data");

  await press(page.getByRole("table"), "data", "link");
  await press(page, "New directory");
  await answer(page, "Create", { Name: "docs" });
  await press(page, "docs/");
  await page.getByLabel("Path").getByText("docs").waitFor();
  const file = { name: "a.txt", mimeType: "text/plain", buffer: Buffer.from("from the browser") };
  await page.locator("input[type=file]").setInputFiles(file);
  await rowWith(page, "a.txt").waitFor();
  equal(await volume.readFile("/docs/a.txt"), "from the browser");

  await volume.writeFile("/docs/b.txt", "from the SDK");
  await press(page, "Refresh");
  await press(page, "b.txt");
  await page.locator("pre", { hasText: "from the SDK" }).waitFor();
  equal(await downloaded(page, "Download"), "from the SDK");

  await press(page, "Snapshot");
  await answer(page, "Take", { Name: "kept" });
  await press(page.getByLabel("Path"), "docs");
  await press(rowWith(page, "b.txt"), "Delete");
  await answer(page, "Delete");
  await gone(rowWith(page, "b.txt"));
  equal(await volume.exists("/docs/b.txt"), false);

  await press(page, "Mount");
  await answer(page, "Create");
  const sandbox = await Sandbox.connect(await openedSandbox(page));
  equal((await sandbox.commands.run("ls /mnt/data/docs")).stdout, "a.txt\n");
  await page.getByRole("tabpanel").getByRole("link", { name: "data" }).waitFor();

  await goTo(page, "Volumes");
  await press(rowWith(page, "kept"), "Clone");
  await answer(page, "Clone", { Name: "restored" });
  equal(await (await connect("restored")).readFile("/docs/b.txt"), "from the SDK");

  await press(page.getByRole("table"), "kept", "link");
  await rowWith(page, "docs/").waitFor();
  equal(await page.getByRole("button", { name: "Upload" }).count(), 0);
  await press(page, "Delete");
  await answer(page, "Delete");
  await rowWith(page, "restored").waitFor();
  deepEqual(await names(), ["data", "restored"]);
  for (const name of await names()) {
    await press(rowWith(page, name), "Delete");
    await answer(page, "Delete");
  }
  deepEqual(await names(), []);
});
