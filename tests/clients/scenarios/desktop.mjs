// A real browser shows a desktop's stream, and types into it.

import { equal, ok } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "@e2b/desktop";
import { launch } from "./chromium.mjs";

const until = async (condition) => {
  while (!(await condition().catch(() => false))) await sleep(200);
};

const desktop = await Sandbox.create({ timeoutMs: 900_000 });
try {
  await desktop.launch("xfce4-terminal");
  await until(async () => /Terminal/.test(await desktop.getWindowTitle(await desktop.getCurrentWindowId())));
  await desktop.stream.start({ requireAuth: true });

  await using browser = await launch();
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  page.setDefaultTimeout(120_000);
  await page.goto(desktop.stream.getUrl({ authKey: "wrong" }));
  await page.getByText(/password check failed/i).waitFor();

  await page.goto(desktop.stream.getUrl({ authKey: desktop.stream.getAuthKey() }));
  const screen = page.locator(".noVNC_connected #noVNC_container canvas");
  const colours = (canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Set(new Uint32Array(data.buffer)).size;
  };
  await until(async () => (await screen.evaluate(colours)) > 100);
  equal(await screen.getAttribute("width"), "1024");

  await screen.focus();
  await page.keyboard.type("echo typed in a browser | tee draft; mv draft typed\n", { delay: 30 });
  await until(() => desktop.files.exists("typed"));
  equal(await desktop.files.read("typed"), "typed in a browser\n");
  await page.screenshot({ path: "screenshot.png" });
} finally {
  ok(await Sandbox.kill(desktop.sandboxId));
}
