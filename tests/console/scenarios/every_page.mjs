// Every page, panel and dialog passes axe and works by keyboard, in both themes and on a phone,
// while everything that a user or a guest can name has a hostile name.

import { equal } from "node:assert/strict";
import { OPERATOR_KEY, SERVER, TEAM, api, create, run, scenario, signIn } from "./harness.mjs";
import { operator } from "./support/forms.mjs";
import { faultsOf } from "./support/inspection.mjs";

const MARKUP = "<img src=x onerror=alert(1)>";
const HOSTILE = `${MARKUP}\u202e${"w".repeat(60)}`;
const LONG = `a-long-name-${"w".repeat(50)}`;

async function furnish() {
  const hook = { name: HOSTILE, secret: "s", events: ["created", "killed"] };
  const webhook = await api("POST /v1/webhooks", { ...hook, url: "http://a.test/<b>" });
  await api("POST /v1/volumes", { name: LONG, size_mb: 64 });
  const metadata = { [HOSTILE]: HOSTILE, project: "apollo" };
  const network = { internet: false, allow: ["a.test"] };
  const ended = await create({ metadata });
  const { id } = await create({ metadata, network, volumes: [{ name: LONG, path: "/mnt/v" }] });
  await api(`POST /v1/sandboxes/${ended.id}/commands`, { command: `false '${HOSTILE}'` });
  await api(`DELETE /v1/sandboxes/${ended.id}`);
  await api(`POST /v1/sandboxes/${id}/snapshots`, { name: LONG });
  await run(
    id,
    `for place in . /mnt/v; do echo '${HOSTILE}' > "$place/${HOSTILE}"; mkdir $place/docs; done
    curl -so /dev/null http://a.test/big; curl -s http://b.test/
    python3 -m http.server 8000 &> /dev/null &`,
  );
  const secret = `/v1/secrets/${encodeURIComponent(HOSTILE)}`;
  await api(`PUT ${secret}`, { value: "v", hosts: ["a.test"], headers: ["Authorization"] });
  await api("POST /v1/templates/tools/builds", { run: [`echo '${HOSTILE}'; exit 1`] });
  const template = await api("GET /v1/templates/tools");
  const headers = { "X-API-Key": OPERATOR_KEY, "Space-Actor": MARKUP };
  const body = JSON.stringify({ team: TEAM, label: MARKUP + LONG, expires_in: 86400 });
  equal((await fetch(`${SERVER}/v1/keys`, { method: "POST", headers, body })).status, 201);
  await operator(`PATCH /v1/quotas/${TEAM}`, { running: 50, memory_mb: 102400 });
  return { id, ended: ended.id, webhook: webhook.id, template: template.id };
}

function follow(hash) {
  location.hash = hash;
  return new Promise((done) => addEventListener("hashchange", () => done(), { once: true }));
}

await scenario(async (page) => {
  const made = await furnish();
  const main = page.getByRole("main");
  const faults = [];
  const see = (text) => main.getByText(text).filter({ visible: true }).first().waitFor();
  const look = async (name) => faults.push(...(await faultsOf(page, name)));

  /** Each of `buttons` opens a dialog. Escape closes it, and the focus returns. */
  async function visit(name, at, text, ...buttons) {
    await page.evaluate(follow, `#/${at}`);
    await see(text);
    await look(name);
    for (const label of buttons) {
      await main.getByRole("button", { name: label, exact: true }).first().press("Enter");
      await page.getByRole("dialog").waitFor();
      await look(`${name}-${label.toLowerCase().replaceAll(" ", "-")}`);
      await page.keyboard.press("Escape");
      await page.waitForFunction((label) => document.activeElement.textContent === label, label);
    }
  }

  async function openTab(name, text) {
    await page.getByRole("tab", { selected: true }).press("ArrowRight");
    await page.keyboard.press("Enter");
    await page.getByRole("tabpanel", { name }).getByText(text).first().waitFor();
    await look(`sandbox-${name.toLowerCase()}`);
  }

  await page.goto(`${SERVER}/console`);
  await page.getByLabel("API key").waitFor();
  await look("sign-in");
  await signIn(page, { key: OPERATOR_KEY });
  await Promise.all([
    page.waitForEvent("load"),
    page.getByRole("combobox", { name: "Team" }).selectOption(TEAM),
  ]);
  await see(made.id);

  await visit("sandbox", `sandboxes/${made.id}`, /^8000$/, "Snapshot", "Deadline", "Kill");
  await see(MARKUP);
  await openTab("Terminal", "$");
  await openTab("Files", MARKUP);
  await openTab("Egress", "b.test");
  await openTab("Timeline", "b.test");
  await openTab("Log", "Started");
  await visit("sandboxes", "sandboxes", MARKUP, "New sandbox");
  await visit("deleted-sandbox", `sandboxes/${made.ended}`, MARKUP);
  await visit("unknown-sandbox", "sandboxes/nothing", "not found");
  await visit("templates", "templates", "tools");
  await visit("template", `templates/${made.template}`, MARKUP);
  await visit("catalogue", "catalogue", "XFCE", "Build");
  await visit("snapshots", "snapshots", LONG, "Take a snapshot", "Roll back", "Delete");
  await visit("volumes", "volumes", LONG, "New volume", "Mount", "Clone");
  await visit("volume", `volumes/${LONG}`, MARKUP, "New directory", "Delete");
  await visit("secrets", "secrets", MARKUP, "New secret", "Rotate", "Delete");
  await visit("egress", "egress", "b.test");
  await visit("events", "events", MARKUP);
  await visit("webhooks", "webhooks", MARKUP, "New webhook", "Delete");
  await visit("webhook", `webhooks/${made.webhook}`, "delivered", "Edit");
  await main.locator("summary").first().press("Enter");
  await look("webhook-attempts");
  await visit("usage", "usage", "8 MiB");
  await page.getByLabel("Divide by").fill("project");
  await page.keyboard.press("Enter");
  await see("apollo");
  await visit("nodes", "nodes", "ready");
  await visit("teams", "teams", "default", "New team", "Delete");
  await visit("keys", "keys", MARKUP, "New key", "Revoke");
  await visit("quotas", "quotas", "default", "Edit");
  await visit("changes", "changes", MARKUP);

  // On a phone the sections are behind a button. From here on, only keys are pressed.
  await page.setViewportSize({ width: 360, height: 740 });
  await page.getByRole("button", { name: "Menu" }).press("Enter");
  await look("menu");
  await page.setViewportSize({ width: 360, height: 740 });
  await page.getByRole("link", { name: "Secrets" }).press("Enter");
  await see("e2b.secrets.");
  const keys = ["/", "Tab", "Enter", ..."typed", "Tab", "v", "Enter"];
  for (const key of keys) await page.keyboard.press(key);
  await see("${e2b.secrets.typed}");
  equal((await api("GET /v1/secrets/typed")).version, 1);

  await api(`DELETE /v1/volumes/${LONG}`);
  equal(faults.length, 0, faults.join("\n"));
});
