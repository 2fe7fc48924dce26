// A team starts a public template that nobody has built, and the operator builds and follows others.

import { equal, notEqual } from "node:assert/strict";
import { Sandbox } from "e2b";
import { OPERATOR_KEY, press, rowWith, scenario, signIn } from "../harness.mjs";
import { answer, goTo, openedSandbox } from "../support/forms.mjs";
import { inspect } from "../support/inspection.mjs";

await scenario(async (page) => {
  const row = (name) => rowWith(page, new RegExp(`^${name}`));
  await signIn(page, { at: "#/catalogue" });
  await row("small").getByText("none").waitFor();
  equal(await page.getByRole("button", { name: "Build" }).count(), 0);
  await press(row("small"), "New sandbox");
  await answer(page, "Create");
  const first = await (await Sandbox.connect(await openedSandbox(page))).files.read("/stamp");
  await goTo(page, "Catalogue");
  await row("small").getByText("ready").waitFor();
  await press(page, "Sign out");
  await page.getByLabel("API key").waitFor();

  await signIn(page, { key: OPERATOR_KEY, at: "#/catalogue" });
  await press(row("small"), "Build");
  await answer(page, "Build", { "Install everything afresh": true });
  await page.getByRole("log").getByText("/stamp").first().waitFor();
  await page.reload();
  await row("small").getByText("ready").waitFor();
  notEqual(await (await Sandbox.create("small")).files.read("/stamp"), first);

  await press(row("needy"), "Build");
  await answer(page, "Build");
  await row("needy").getByText("error").waitFor();
  await page.getByRole("alert").getByText("packages.test").waitFor();
  await inspect(page, "catalogue-log");
});
