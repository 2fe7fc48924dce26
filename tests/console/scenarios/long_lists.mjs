// A long list comes a page at a time, and its filter searches all of it.

import { deepEqual, equal } from "node:assert/strict";
import { Secret } from "e2b";
import { press, rowWith, scenario, signIn } from "./harness.mjs";
import { answer, gone } from "./support/forms.mjs";

const NAMES = Array.from({ length: 101 }, (_, number) => `s${String(number).padStart(3, "0")}`);

await scenario(async (page) => {
  await Promise.all(NAMES.map((name) => Secret.create(name, "value")));
  const shown = () => page.locator("tbody td:first-child").allInnerTexts();
  await signIn(page, { at: "#/secrets" });
  for (const number of [1, 2, 3]) {
    if (number > 1) await press(page, "Next");
    await page.getByText(`Page ${number}`).waitFor();
    deepEqual(await shown(), NAMES.slice(50 * (number - 1), 50 * number));
  }

  // A page that has lost its last row gives way to the one before.
  await press(rowWith(page, "s100"), "Delete");
  await answer(page, "Delete");
  await page.getByText("Page 2").waitFor();
  await press(page, "Previous");
  await page.getByText("Page 1").waitFor();

  await page.getByRole("searchbox").fill("099");
  await gone(rowWith(page, "s000"));
  deepEqual(await shown(), ["s099"]);
  equal(await page.getByRole("button", { name: "Next" }).count(), 0);
});
