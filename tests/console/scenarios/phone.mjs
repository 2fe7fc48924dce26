// No width hides a column. On a phone, every value is on the screen, next to its column's title.

import { deepEqual, equal, ok } from "node:assert/strict";
import { api, create, press, rowWith, run, scenario, signIn } from "./harness.mjs";

await scenario(async (page) => {
  async function showsEveryColumn(name, rowText) {
    const row = rowWith(page.getByRole("table", { name }), rowText).first();
    await row.waitFor();
    const { titles, cells } = await row.evaluate((row) => ({
      titles: [...row.closest("table").tHead.rows[0].cells].map((each) => each.textContent),
      cells: [...row.cells].map((cell) => ({
        title: cell.dataset.title,
        isTitled: getComputedStyle(cell, "::before").content !== "none",
        isShown: cell.checkVisibility() || !cell.hasChildNodes(),
        fits:
          cell.getBoundingClientRect().right <= innerWidth && cell.scrollWidth <= cell.clientWidth,
      })),
    }));
    const expected = titles.map((title) => ({ title, isTitled: true, isShown: true, fits: true }));
    deepEqual(cells, expected);
    ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), name);
  }
  const { id } = await create({ metadata: { job: "a-long-value-".repeat(6) } });
  await run(id, `curl -s a.test; touch ${"long-name-".repeat(8)}`);
  await page.setViewportSize({ width: 360, height: 740 });
  await signIn(page);
  await showsEveryColumn("Sandboxes", id);

  await press(page, id, "link");
  await press(page, "Files", "tab");
  await showsEveryColumn("Files", "long-name-");
  await press(page, "Egress", "tab");
  await showsEveryColumn("Egress log", "a.test");
  await page.evaluate(() => history.back());
  await press(rowWith(page, id), "Pause");
  await rowWith(page, id).getByText("paused").waitFor();
  equal((await api(`GET /v1/sandboxes/${id}`)).state, "paused");

  await page.setViewportSize({ width: 960, height: 740 });
  await page.locator(".table[tabindex='0']").waitFor();
  for (const title of await page.getByRole("columnheader").all()) ok(await title.isVisible());
  equal(
    await page.getByRole("columnheader").count(),
    await rowWith(page, id).locator("td").count(),
  );
});
