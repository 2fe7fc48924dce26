// A key is thrown away only when the server refuses it.

import { equal } from "node:assert/strict";
import { KEY, OPERATOR_KEY, SERVER, enter, press, scenario, signIn } from "./harness.mjs";

const BUSY = { code: "busy", message: "the database does not answer", retry: true };

await scenario(async (page) => {
  const alert = (hasText) => page.getByRole("alert").filter({ hasText }).waitFor();
  const isIn = () => page.getByText("Live ·").waitFor();
  let trouble = (route) => route.fulfill({ status: 503, json: BUSY });
  await page.route("**/v1/me", (route) => (trouble ? trouble(route) : route.continue()));

  await page.goto(`${SERVER}/console`);
  await page.getByLabel("API key").fill(KEY);
  await press(page, "Sign in");
  await alert("The database does not answer. Trying again with your key.");
  equal(await page.getByLabel("API key").inputValue(), KEY);
  trouble = null;
  await isIn();

  for (const [message, failure] of Object.entries({
    "The answer was 502.": (route) => route.fulfill({ status: 502, body: "Bad Gateway" }),
    "The server cannot be reached.": (route) => route.abort(),
  })) {
    trouble = failure;
    await page.reload();
    await alert(message);
    trouble = null;
    await isIn();
  }

  await press(page, "Sign out");
  await page.getByLabel("API key").waitFor();
  await enter(page, "e2b_wrong");
  await alert(/key/);
  equal(await page.evaluate(() => sessionStorage.length), 0);

  await signIn(page, { key: OPERATOR_KEY });
  await page.evaluate(() => sessionStorage.setItem("team", "deleted-since"));
  await page.reload();
  await page.getByText("There is no team 'deleted-since'").waitFor();
  await isIn();
});
