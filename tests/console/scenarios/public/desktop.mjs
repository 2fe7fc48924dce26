// A desktop's page shows its screen as it changes, and leads to its stream in another origin.

import { deepEqual, equal } from "node:assert/strict";
import { Sandbox as Desktop } from "@e2b/desktop";
import { api, eventually, press, scenario, signIn } from "../harness.mjs";
import { inspect } from "../support/inspection.mjs";

await scenario(async (page) => {
  const screen = page.getByRole("img", { name: "The screen" });
  const size = () => screen.evaluate(({ width, height }) => [width, height]);
  const colour = () =>
    screen.evaluate((canvas) => canvas.getContext("2d").getImageData(300, 400, 1, 1).data.join());

  const desktop = await Desktop.create({ resolution: [900, 600], timeoutMs: 900_000 });
  await signIn(page, { at: `#/sandboxes/${desktop.sandboxId}` });
  await screen.waitFor();
  deepEqual(await size(), [900, 600]);
  await desktop.files.write("red", "\x1b[48;2;255;0;0m\x1b[2J");
  const red = "xfce4-terminal --geometry 200x60+0+0 --hold --execute cat red";
  await (await desktop.commands.run(red, { background: true, timeoutMs: 0 })).disconnect();
  await eventually(async () => (await colour()) === "255,0,0,255");
  await desktop.commands.run("pkill xfce4-terminal");
  await eventually(async () => (await colour()) !== "255,0,0,255");

  const logged = async () => (await api(`GET /v1/sandboxes/${desktop.sandboxId}/logs`)).items;
  await page.waitForResponse(/\/screen/);
  const before = await logged();
  for (const _ of [1, 2]) await page.waitForResponse(/\/screen/);
  deepEqual(await logged(), before);

  await desktop.stream.start();
  const control = page.getByRole("link", { name: "Take control" });
  const [viewer] = await Promise.all([page.context().waitForEvent("page"), control.click()]);
  await viewer.locator("html.noVNC_connected").waitFor();
  equal(new URL(viewer.url()).host, desktop.getHost(6080));
  deepEqual(await viewer.evaluate(() => [opener, sessionStorage.getItem("key")]), [null, null]);
  await viewer.close();
  await inspect(page, "desktop");
  await desktop.kill();

  // Without the SDK, nothing has started the desktop.
  await press(page.getByLabel("Sections"), "Catalogue", "link");
  await press(page.getByRole("row").filter({ hasText: "XFCE" }), "New sandbox");
  await press(page, "Create");
  await press(page, "Start the desktop");
  await screen.waitFor();
  deepEqual(await size(), [1024, 768]);
  const started = await Desktop.connect(page.url().split("/").at(-1));
  await eventually(async () => (await started.commands.run("pgrep xfwm4 || true")).stdout);
});
