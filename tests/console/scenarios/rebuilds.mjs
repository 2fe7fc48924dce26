// A template's page follows each new build, unless the user is reading an older one.

import { equal } from "node:assert/strict";
import { api, press, rowWith, scenario, signIn } from "./harness.mjs";

await scenario(async (page) => {
  const build = (word, more = "") =>
    api("POST /v1/templates/tools/builds", { run: [`echo ${word}-$((6 * 7)); ${more}`] });
  const logged = (word) => page.getByRole("log").getByText(`${word}-42`);
  const first = await build("first", "exit 1");
  await signIn(page, { at: "#/templates" });
  await press(page, "tools", "link");
  await logged("first").waitFor();

  const second = await build("second");
  await logged("second").waitFor();
  await page.locator("tr.chosen", { hasText: second.id }).getByText("ready").waitFor();
  equal(await logged("first").count(), 0);

  await press(page, first.id);
  await logged("first").waitFor();
  const third = await build("third");
  await rowWith(page, third.id).getByText("ready").waitFor();
  equal(await logged("first").count(), 1);

  await api("DELETE /v1/templates/tools");
  await build("fourth");
  await logged("fourth").waitFor();
});
