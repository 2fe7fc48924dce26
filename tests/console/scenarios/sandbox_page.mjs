// A page that a sandbox serves has none of the console's sign-in, even in the console's own tab.

import { deepEqual, equal } from "node:assert/strict";
import { SERVER, create, eventually, run, scenario, signIn } from "./harness.mjs";

await scenario(async (first) => {
  const { id, host } = await create();
  await run(
    id,
    `echo '<h1>From the sandbox</h1>' > index.html
    python3 -m http.server 8000 &> /dev/null &
    until curl -s localhost:8000; do sleep 0.1; done`,
  );

  const page = await first.context().newPage(); // The harness lets `first` reach no other origin.
  await signIn(page);
  await page.goto(`${new URL(SERVER).protocol}//${host.replace("{port}", 8000)}`);
  await page.getByText("From the sandbox").waitFor();

  const found = await page.evaluate(async (server) => {
    const ask = (options) =>
      fetch(`${server}/v1/sandboxes`, options).then(
        (r) => r.status,
        () => "blocked",
      );
    return {
      stored: sessionStorage.length + localStorage.length + document.cookie.length,
      plain: await ask(),
      withCredentials: await ask({ credentials: "include" }),
    };
  }, SERVER);
  deepEqual(found, { stored: 0, plain: 401, withCredentials: "blocked" });

  // Chromium names the policy in its log, and Firefox in the address of the frame's error page.
  const refusal = process.env.FIREFOX
    ? eventually(() => page.frames().some((each) => each.url().includes("e=cspBlocked")))
    : page.waitForEvent("console", (each) => each.text().includes("frame-ancestors"));
  await page.evaluate((src) => {
    document.body.append(Object.assign(document.createElement("iframe"), { src }));
  }, `${SERVER}/console`);
  await refusal;

  // Chromium gives a popup a copy of its tab's storage, so there this one is signed in. What
  // matters is that the page which opened it is left with no handle on it.
  const opening = page.waitForEvent("popup");
  await page.evaluate((url) => void (window.handle = open(url)), `${SERVER}/console`);
  const popup = await opening;
  await popup.getByText(process.env.FIREFOX ? "API key" : id).waitFor();
  equal(await page.evaluate(() => window.handle.closed), true);
  equal(await popup.evaluate(() => opener), null);

  await page.goto(`${SERVER}/console`);
  await page.getByText(id).waitFor(); // The tab was signed in all along.
});
