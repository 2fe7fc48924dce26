// Every pair of a sandbox's metadata can be read whole, however long or many they are.

import { deepEqual, ok } from "node:assert/strict";
import { Sandbox } from "e2b";
import { eventually, scenario, signIn } from "./harness.mjs";

const METADATA = {
  ...Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`key-${n}`, `value ${n}`])),
  ["k".repeat(120)]: "v".repeat(300),
  lines: "one\n  two",
  long: `${"unbroken".repeat(1000)} the end`,
};

await scenario(async (page) => {
  const { sandboxId } = await Sandbox.create({ metadata: METADATA, timeoutMs: 900_000 });
  await signIn(page, { at: `#/sandboxes/${sandboxId}` });
  const pairs = page.locator("dl.metadata");
  await pairs.waitFor();

  for (const width of [1280, 360]) {
    await page.setViewportSize({ width, height: 800 });
    const { shown, clipped } = await pairs.evaluate((list) => ({
      shown: [...list.querySelectorAll("dt")].map((t) => [t.innerText, t.nextSibling.innerText]),
      clipped: [document.documentElement, ...list.querySelectorAll("*")]
        .filter((each) => each.scrollWidth > each.clientWidth)
        .map((each) => each.tagName),
    }));
    deepEqual(Object.fromEntries(shown), (await Sandbox.getInfo(sandboxId)).metadata);
    deepEqual(clipped, []);
  }

  const long = pairs.getByText("the end");
  const hidden = () => long.evaluate((box) => box.scrollHeight - box.scrollTop - box.clientHeight);
  ok((await hidden()) > 0);
  await long.press("End");
  await eventually(async () => (await hidden()) < 2);
});
