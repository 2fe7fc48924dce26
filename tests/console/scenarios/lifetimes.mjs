// Wake and Fork give a sandbox its own timeout, and the page says so before and after.

import { equal, ok } from "node:assert/strict";
import { api, create, press, rowWith, scenario, signIn } from "./harness.mjs";

await scenario(async (page) => {
  async function lastsTwoHours(id) {
    const { started_at, ends_at, timeout } = await api(`GET /v1/sandboxes/${id}`);
    equal(timeout, 7200);
    ok(Date.parse(ends_at) - Date.parse(started_at) >= 7200_000, `${started_at} to ${ends_at}`);
  }
  const { id } = await create({ timeout: 7200 });
  await api(`POST /v1/sandboxes/${id}/pause`);
  await signIn(page);
  await rowWith(page, id).getByText("2 h after a wake").waitFor();
  await press(rowWith(page, id), "Wake");
  await page.getByText(`${id} runs for 2 h and is then deleted.`).waitFor();
  await lastsTwoHours(id);

  await press(rowWith(page, id), id, "link");
  await page.getByText(/ends in 1 h 5\d min/).waitFor();
  await page.getByText("2 h, which a wake or a fork gives it").waitFor();
  await press(page, "Fork");
  const forked = page.getByText(/Forked as .* It runs for 2 h and is then deleted\./);
  await lastsTwoHours(await forked.getByRole("link").innerText());

  await press(page, "Pause");
  await page.getByText("once woken, it runs for 2 h and is then deleted").waitFor();
});
