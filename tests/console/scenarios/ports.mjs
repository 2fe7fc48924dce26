// An open port is a link to the sandbox's own origin, which learns nothing of the console.

import { deepEqual, equal, notEqual } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "e2b";
import { SERVER, press, scenario, signIn } from "./harness.mjs";

const serve = (sandbox) =>
  sandbox.commands.run("echo '<h1>Served</h1>' > index.html; exec python3 -m http.server 8000", {
    background: true,
    timeoutMs: 0,
  });

await scenario(async (page) => {
  const lifecycle = { onTimeout: "pause", autoResume: true };
  const sandbox = await Sandbox.create({ lifecycle, timeoutMs: 900_000 });
  await signIn(page, { at: `#/sandboxes/${sandbox.sandboxId}` });
  await page.getByText("No program is listening.").waitFor();
  await (await serve(sandbox)).disconnect();

  const link = page.getByRole("link", { name: "8000" });
  const [opened] = await Promise.all([page.context().waitForEvent("page"), link.click()]);
  await opened.getByRole("heading", { name: "Served" }).waitFor();
  equal(new URL(opened.url()).host, sandbox.getHost(8000));
  notEqual(new URL(opened.url()).origin, SERVER);
  const learnt = () => [opener, document.referrer, sessionStorage.length, localStorage.length];
  deepEqual(await opened.evaluate(learnt), [null, "", 0, 0]);
  await opened.close();

  await press(page, "Pause");
  await link.waitFor({ state: "hidden" });
  await sleep(4000); // Longer than the page waits between two looks at the ports.
  equal((await sandbox.getInfo()).state, "paused");

  const network = { allowPublicTraffic: false };
  const closed = await Sandbox.create({ network, timeoutMs: 900_000 });
  await (await serve(closed)).disconnect();
  await page.evaluate((id) => (location.hash = `#/sandboxes/${id}`), closed.sandboxId);
  await page.getByText("8000 needs the traffic token").waitFor();
  equal(await link.count(), 0);
});
