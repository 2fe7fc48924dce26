// What is typed while the server restarts arrives once, and the size too. A stop logs no trouble.

import { doesNotMatch, equal } from "node:assert/strict";
import {
  create,
  enter,
  eventually,
  onScreen,
  openTerminal,
  run,
  scenario,
  signIn,
  switchServer,
} from "./harness.mjs";
import { holdAnswer } from "./support/answers.mjs";

await scenario(async (page) => {
  const { id } = await create({ timeout: 1800 });
  const rows = () => page.locator(".xterm-rows > div").count();
  await signIn(page, { at: `#/sandboxes/${id}` });
  await openTerminal(page);

  for (const [signal, height] of Object.entries({ TERM: 1000, KILL: 700 })) {
    await enter(page, `clear; echo ready-${signal}-$?`);
    await onScreen(page, `ready-${signal}-0`);
    const answer = await holdAnswer(page, "POST .*/input");
    await page.keyboard.type("e"); // The shell gets this, and the page never hears that it has.
    await answer.came();
    doesNotMatch(await switchServer(signal), /traceback|error|exception|cancel/i);
    await answer.lose();
    await page.getByText("What you type will be sent when it is back.").waitFor();

    const before = await rows();
    await page.setViewportSize({ width: 1280, height });
    await eventually(async () => (await rows()) !== before);
    await enter(page, `cho typed $(stty size) >> ${signal}; echo done-$?`);
    await switchServer("start");
    await onScreen(page, "done-0");
    equal((await run(id, `cat ${signal}`)).replace(/ \d+\n/, ""), `typed ${await rows()}`);
    await page.getByText("Live ·").waitFor();
  }
});
