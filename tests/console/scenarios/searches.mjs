// A filter searches the whole egress log, and no template is out of reach either.

import { equal } from "node:assert/strict";
import { api, create, eventually, press, rowWith, run, scenario, signIn } from "./harness.mjs";

const lookUp = (name, times = 1) =>
  `python3 -c 'import socket, contextlib
for n in range(${times}):
    with contextlib.suppress(OSError): socket.gethostbyname(f"${name}")'`;

await scenario(async (page) => {
  const { id } = await create({ network: { internet: false, allow: ["*.allowed.test"] } });
  await run(id, lookUp("needle.test"));
  await run(id, lookUp("hay-{n}.allowed.test", 600));
  await eventually(async () => {
    const { items } = await api("GET /v1/audit?order=newest&limit=500");
    return items.length === 500 && items.every(({ name }) => name.startsWith("hay-"));
  });
  const filter = page.getByLabel("Filter by host or rule");
  await signIn(page, { at: "#/egress" });
  await page.getByText("0 refused of the last 500").waitFor();

  await filter.pressSequentially("NEEDLE");
  await rowWith(page, "needle.test").first().waitFor();
  await page.getByText("found in the whole log").waitFor();
  equal(await rowWith(page, "hay-").count(), 0);
  await run(id, lookUp("later-needle.test"));
  await rowWith(page, "later-needle.test").first().waitFor();

  await filter.fill("n_edle%");
  await page.getByText("No line matches").waitFor();
  await filter.fill("hay-");
  await page.getByText("The newest 500 that match.").waitFor();

  await page.getByRole("link", { name: id }).first().click();
  await press(page, "Egress", "tab");
  await page.getByLabel("Refused only").check();
  await page.getByRole("cell", { name: "needle.test", exact: true }).first().waitFor();
  equal(await rowWith(page, "hay-").count(), 0);

  for (let number = 0; number <= 200; number++)
    await api("POST /v3/templates", { name: `t${number}` });
  await press(page, "Templates", "link");
  await press(page, "Next");
  await page.getByRole("link", { name: "t0", exact: true }).waitFor();
  await rowWith(page, "base").waitFor();
});
