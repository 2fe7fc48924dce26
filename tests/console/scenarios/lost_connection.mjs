// With its connections cut, the console says so. When they can be made again, it catches up.

import { api, create, enter, onScreen, openTerminal, run, scenario, signIn } from "./harness.mjs";
import { relayAt } from "./support/relay.mjs";

const { origin, cut, mend } = await relayAt("127.0.0.1");

await scenario(
  async (page) => {
    const { id } = await create();
    await signIn(page, { origin, at: `#/sandboxes/${id}` });
    await openTerminal(page);
    await enter(page, "mkfifo note; echo waiting-$?; cat note");
    await onScreen(page, "waiting-0");

    cut();
    await page.getByText("Reconnecting").waitFor();
    await page.getByRole("alert").filter({ hasText: "cannot be reached" }).first().waitFor();
    await run(id, "echo meanwhile > note");
    await api(`PUT /v1/sandboxes/${id}/timeout`, { timeout: 3000 });

    mend();
    await page.getByText("Live ·").waitFor();
    await page.getByText(/ends in 4\d min/).waitFor();
    await page.getByRole("alert").first().waitFor({ state: "hidden" });
    await onScreen(page, "meanwhile");
    await enter(page, "echo back-$?");
    await onScreen(page, "back-0");
  },
  { origin },
);
