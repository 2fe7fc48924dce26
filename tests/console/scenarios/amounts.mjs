// What is typed into a field for a time, a size or a count gives that value, or says why not.

import { deepEqual, equal, ok } from "node:assert/strict";
import { api, press, scenario, signIn } from "./harness.mjs";

const REFUSED = "refused";
const READINGS = {
  secondsFrom: {
    1800: ["30", " 30 ", "30m", "30 min", "30 Minutes", "0.5h", ".5h", "0,5 h", "３０"],
    5400: ["1h30m", "1 h 30 min", "1.5 hours", "90"],
    3960: ["1.1h"],
    90: ["90s", "1.5", "1m 30s"],
    86400: ["1d", "24H", "1 day"],
    null: ["", "  "],
    [REFUSED]: ["0", "-5", "1:30", "1h30", "2 3", "1e3", "1,000", "2 months", "h", "0.5s", "1.2.3"],
  },
  mebibytesFrom: {
    2048: ["2048", "2g", "2GB", "2 GiB", "2Gi", "2048 MB"],
    1536: ["1.5G", "1,5 GB"],
    [REFUSED]: ["0", "1,024", "1 024", "512k", "0.5", "2h", "2 constructor"],
  },
  cpusFrom: { 2: ["2", "2 cores", "2vCPU"], [REFUSED]: ["0", "1.5", "500m", "two"] },
};

await scenario(async (page) => {
  async function type(label, text) {
    await page.getByLabel(label).clear();
    await page.getByLabel(label).pressSequentially(text); // `fill` is not how people type.
  }
  const refusal = (hasText) => page.getByRole("dialog").getByRole("alert").filter({ hasText });
  await signIn(page);

  await press(page, "New sandbox");
  for (const [label, wrong, message, right] of [
    ["CPUs", "0.5", 'The number of CPUs cannot be "0.5".', "1 core"],
    ["Memory", "2 bytes", 'The memory cannot be "2 bytes".', "0.5GB"],
    ["Minutes to run", "1:30", 'The time cannot be "1:30".', "2h"],
  ]) {
    await type(label, wrong);
    await press(page, "Create");
    await refusal(message).waitFor();
    await type(label, right);
  }
  await press(page, "Create");
  await page.getByText(/ends in 1 h 5\d min/).waitFor();
  const [{ id, cpus, memory_mb, timeout }, ...others] = (await api("GET /v1/sandboxes")).items;
  deepEqual([cpus, memory_mb, timeout, others], [1, 512, 7200, []]);

  await press(page, "Deadline");
  await type("Minutes from now", "3 moons");
  await press(page, "Move");
  await refusal('The time cannot be "3 moons".').waitFor();
  await type("Minutes from now", "3h 30m");
  const before = Date.now();
  await press(page, "Move");
  await page.getByText(/ends in 3 h 2\d min/).waitFor();
  const moved = Date.parse((await api(`GET /v1/sandboxes/${id}`)).ends_at) - 12_600_000;
  ok(before <= moved && moved <= Date.now());

  async function read([reader, text]) {
    const readers = await import("/console/widgets/amounts.js");
    try {
      return String(readers[reader](text));
    } catch ({ message }) {
      return message.includes(`cannot be "${text}"`) ? "refused" : message;
    }
  }
  for (const [reader, readings] of Object.entries(READINGS)) {
    for (const [expected, texts] of Object.entries(readings)) {
      for (const text of texts) equal(await page.evaluate(read, [reader, text]), expected, text);
    }
  }
});
