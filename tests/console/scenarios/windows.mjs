// Any number of windows stay live, each with a terminal and a log, at an address that is not local.

import { equal } from "node:assert/strict";
import { networkInterfaces } from "node:os";
import {
  SERVER,
  api,
  create,
  enter,
  onScreen,
  openTerminal,
  press,
  scenario,
  signIn,
} from "./harness.mjs";
import { relayAt } from "./support/relay.mjs";

const WINDOWS = 7; // One more than the connections that a browser opens to a server.

const isRemote = ({ family, address }) => family === "IPv4" && !address.startsWith("127.");
const { origin } = await relayAt(Object.values(networkInterfaces()).flat().find(isRemote).address);

await scenario(
  async (first) => {
    const { id } = await create();
    const pages = [];
    while (pages.length < WINDOWS) {
      const page = pages.length ? await first.context().newPage() : first;
      pages.push(page);
      await signIn(page, { origin, at: `#/sandboxes/${id}` });
      await press(page, "Log", "tab");
      await openTerminal(page);
    }
    equal(await first.evaluate(() => isSecureContext), SERVER.startsWith("https"));

    for (const [number, page] of pages.entries()) {
      equal(await page.evaluate(() => document.hidden), false);
      await page.bringToFront();
      await page.locator(".xterm").click();
      await enter(page, `echo $((${number} + 70))`);
      await onScreen(page, `7${number}`);
      await press(page, "Log", "tab");
    }
    await api(`POST /v1/sandboxes/${id}/pause`);
    for (const page of pages) {
      await page.getByRole("heading").getByText("paused").waitFor();
      await page
        .getByRole("log")
        .getByText(/paused/i)
        .first()
        .waitFor();
    }
  },
  { origin },
);
