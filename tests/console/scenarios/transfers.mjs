// An upload replaces nothing unasked, and no transfer stops without a word.

import { deepEqual, equal } from "node:assert/strict";
import { readFileSync } from "node:fs";
import { api, create, press, rowWith, run, scenario, signIn } from "./harness.mjs";

await scenario(async (first) => {
  const page = await first.context().newPage(); // The harness lets `first` open no prompt.
  const { id } = await create();
  async function upload(...names) {
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(page, "Upload")]);
    const buffer = Buffer.from("ours");
    await chooser.setFiles(names.map((name) => ({ name, mimeType: "text/plain", buffer })));
  }
  async function openFiles() {
    await press(rowWith(page, id), id, "link");
    await press(page, "Files", "tab");
    await rowWith(page, ".bashrc").waitFor();
  }
  async function leave() {
    await press(page.getByRole("complementary"), "Sandboxes", "link");
    await rowWith(page, id).waitFor();
  }
  /** Resolves once the transfer that `start` begins is held up, to a function that lets it go. */
  async function heldUp(start) {
    const { promise, resolve } = Promise.withResolvers();
    await page.route(/files\/content/, resolve, { times: 1 });
    await start();
    const route = await promise;
    return () => route.continue();
  }
  await signIn(page);
  await openFiles();

  await run(id, "printf theirs > late.txt");
  equal(await rowWith(page, "late.txt").count(), 0);
  await upload("late.txt");
  await press(page.getByRole("dialog", { name: "Replace this file?" }), "Cancel");
  await page.getByText("late.txt was not uploaded.").waitFor();
  equal(await run(id, "cat late.txt"), "theirs");
  await rowWith(page, "late.txt").waitFor();

  let letGo = await heldUp(() => upload("one.txt", "two.txt"));
  await leave();
  await page.getByText("Uploading one.txt…").waitFor();
  await press(page, "Sign out");
  await press(page.getByRole("dialog", { name: "Stop these transfers?" }), "Cancel");
  const asking = page.waitForEvent("dialog");
  await page.close({ runBeforeUnload: true });
  equal((await asking).type(), "beforeunload");
  await (await asking).dismiss();
  await letGo();
  await page.getByText("Uploaded two.txt.").waitFor();
  equal(await run(id, "cat one.txt two.txt"), "oursours");

  await openFiles();
  await press(page, "late.txt");
  await page.locator("pre.text").waitFor();
  letGo = await heldUp(() => press(page, "Download"));
  await leave();
  const [download] = await Promise.all([page.waitForEvent("download"), letGo()]);
  equal(readFileSync(await download.path(), "utf8"), "theirs");

  await openFiles();
  letGo = await heldUp(() => upload("three.txt"));
  await leave();
  await api(`POST /v1/sandboxes/${id}/pause`);
  await letGo();
  await press(page.getByText("Uploading three.txt failed. The sandbox is not running"), "Dismiss");

  await api(`POST /v1/sandboxes/${id}/wake`);
  await openFiles();
  await heldUp(() => upload("four.txt"));
  const prompts = [];
  page.on("dialog", (dialog) => prompts.push(dialog.type()) && dialog.accept());
  await press(page, "Sign out");
  await press(page, "Stop");
  await page.getByLabel("API key").waitFor();
  deepEqual(prompts, []);
});
