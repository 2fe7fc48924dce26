// The time that is left is given to the minute, by the server's clock. A limit is in minutes too.

import { deepEqual, equal } from "node:assert/strict";
import { api, create, press, rowWith, scenario, signIn } from "./harness.mjs";

const TOO_LONG = 'The time cannot be "2000". This server allows 1440 minutes (1 d) at most.';

await scenario(async (page) => {
  await page.addInitScript(() => {
    const now = Date.now;
    Date.now = () => now() + 3 * 3600_000;
  });
  const { id } = await create();
  await signIn(page);
  await api(`PUT /v1/sandboxes/${id}/timeout`, { timeout: 119 * 60 + 59 });
  await page.reload();
  await rowWith(page, id).getByText("in 1 h 59 min").waitFor();

  const refusal = page.getByRole("dialog").getByRole("alert");
  await press(page, "New sandbox");
  await page.getByLabel("Minutes to run").fill("2000");
  await press(page, "Create");
  equal(await refusal.innerText(), TOO_LONG);
  await press(page, "Cancel");

  await press(page, id, "link");
  await page.getByText(/ends in 1 h 5\d min/).waitFor();
  await press(page, "Deadline");
  await page.getByLabel("Minutes from now").fill("2000");
  await press(page, "Move");
  equal(await refusal.innerText(), TOO_LONG);
  await page.getByLabel("Minutes from now").fill("1440");
  await press(page, "Move");
  await page.getByText(/ends in 23 h 5\d min/).waitFor();

  const sizes = await page.evaluate(async () => {
    const { MIB, bytes } = await import("/console/widgets/format.js");
    return [1023, MIB - 1, 1536 * MIB, 10752 * MIB].map(bytes);
  });
  deepEqual(sizes, ["1023 B", "1 MiB", "1.5 GiB", "10.5 GiB"]);
});
