// A click acts on what the user aimed at, and a double click acts once.

import { deepEqual, equal } from "node:assert/strict";
import { api, create, eventually, press, rowWith, scenario, signIn } from "./harness.mjs";

/** Firefox counts its driver's clicks by the clock, so it cannot be told that one is the second. */
function secondClick(point) {
  const click = new MouseEvent("click", { detail: 2, bubbles: true, cancelable: true });
  document.elementFromPoint(...point).dispatchEvent(click);
}

await scenario(async (page) => {
  const stateOf = async (id) => (await api(`GET /v1/sandboxes/${id}`)).state;
  const shown = () => page.locator("tbody a").allInnerTexts();
  const shows = (...ids) => eventually(async () => String(await shown()) === String(ids));
  const posts = [];
  page.on("request", (each) => each.method() === "POST" && posts.push(each.url().split("/v1")[1]));

  /** The second click comes only once the first has changed the page. */
  async function doubleClick(button, changed) {
    const { x, y, width, height } = await button.boundingBox();
    await button.click();
    await changed.waitFor();
    if (process.env.FIREFOX) return page.evaluate(secondClick, [x + width / 2, y + height / 2]);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  }
  const buttonOf = (id, name) => rowWith(page, id).getByRole("button", { name });

  const [older, newer] = [(await create()).id, (await create()).id];
  for (const id of [older, newer]) await api(`POST /v1/sandboxes/${id}/pause`);
  await signIn(page);
  await shows(newer, older);

  await doubleClick(buttonOf(older, "Wake"), buttonOf(older, "Pause"));
  deepEqual(await shown(), [newer, older]);
  await page.mouse.move(0, 0);
  await shows(older, newer);
  deepEqual([await stateOf(older), await stateOf(newer)], ["running", "paused"]);

  // Nor does a change that is made elsewhere move a row from under the pointer.
  await buttonOf(newer, "Wake").hover();
  const newest = (await create()).id;
  await api(`DELETE /v1/sandboxes/${older}`);
  await page.locator("tr.gone", { hasText: older }).waitFor();
  await shows(older, newer, newest);
  equal(await rowWith(page, older).getByRole("button").count(), 0);
  await page.mouse.down();
  await page.mouse.up();
  await buttonOf(newer, "Pause").waitFor();
  await page.keyboard.press("/");
  await shows(newer, newest);

  await press(rowWith(page, newest), newest, "link");
  await doubleClick(page.getByRole("button", { name: "Fork" }), page.getByText("Forked as"));
  await press(page, "Pause");
  await page.getByRole("heading").getByText("paused").waitFor();
  const expected = [`${older}/wake`, `${newer}/wake`, `${newest}/fork`, `${newest}/pause`];
  deepEqual(
    posts,
    expected.map((each) => `/sandboxes/${each}`),
  );
});
