// Where WebSockets do not get through, as behind some proxies, streams use plain requests.

import { api, create, enter, onScreen, openTerminal, scenario, signIn } from "./harness.mjs";

await scenario(async (page) => {
  await page.addInitScript(() => {
    window.WebSocket = class extends WebSocket {
      constructor(address) {
        super(`${address}-that-is-not-there`);
      }
    };
  });
  const { id } = await create();
  const streaming = page.waitForRequest(/\/v1\/events$/);
  await signIn(page, { at: `#/sandboxes/${id}` });
  await streaming;
  await openTerminal(page);
  await enter(page, "echo answer=$((6 * 7))");
  await onScreen(page, "answer=42");
  await api(`POST /v1/sandboxes/${id}/pause`);
  await page.getByText("The sandbox is paused.").waitFor();
});
