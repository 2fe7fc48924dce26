// A sandbox that passes the audit log's rate: the page says how many records are missing.

import { api, create, eventually, press, run, scenario, signIn } from "./harness.mjs";

const FLOOD = `python3 -c '
import socket, time
sender = socket.socket(type=socket.SOCK_DGRAM)
for _ in range(1500):
    for _ in range(20): sender.sendto(b"", ("169.254.0.22", 9))
    time.sleep(0.002)'`;

await scenario(async (page) => {
  const { id } = await create({});
  await run(id, FLOOD);
  await api(`DELETE /v1/sandboxes/${id}`);
  const { items } = await api("GET /v1/audit?order=newest&limit=500");
  const missing = items.reduce((sum, line) => sum + line.missing, 0);

  await signIn(page);
  await press(page, "Egress", "link");
  const warning = page.getByText(`${missing} records are missing`);
  await warning.waitFor();
  await page.getByLabel("Refused only").check();
  await eventually(() => warning.isVisible());
});
