// Times each view of the console, and then changes what it shows. Prints a line of JSON for each.
// It runs beside the console's scenarios, and a view counts as shown once its data has been painted.

import { KEY, OPERATOR_KEY, SERVER, api, create, run } from "./harness.mjs";
import { launch } from "./support/browser.mjs";

const ROUNDS = 5;
const OF_EACH = 20; // Snapshots, volumes, secrets and teams.
const { SANDBOX, SPARE } = process.env;

async function operator(line, body) {
  const [method, path] = line.split(" ");
  const headers = { "X-API-Key": OPERATOR_KEY };
  const response = await fetch(SERVER + path, { method, headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
}

const add = {
  snapshot: (name) => api(`POST /v1/sandboxes/${SPARE}/snapshots`, { name }),
  volume: (name) => api("POST /v1/volumes", { name, size_mb: 64 }),
  secret: (name) => api(`PUT /v1/secrets/${name}`, { value: "v" }),
  team: (team) => operator("POST /v1/keys", { team }),
  webhook: (name) =>
    api("POST /v1/webhooks", { name, url: "http://a.test/", secret: "s", events: ["created"] }),
  template: (name) => api(`POST /v1/templates/${name}/builds`, { run: ["seq 1000"] }),
};
const adding = (kind, name) => async () => (await add[kind](name), name);
const looksUp = (name) => async () => (await run(SANDBOX, `getent hosts ${name}; true`), name);
const fails = (word) => async () => {
  await api(`POST /v1/sandboxes/${SANDBOX}/commands`, { command: `false ${word}` });
  return word;
};
const creates = (metadata) => async () => (await create({ metadata })).id;

for (let number = 0; number < OF_EACH; number++) {
  for (const kind of ["snapshot", "volume", "secret", "team"]) await add[kind](`${kind}-${number}`);
}
await api("PUT /v1/volumes/volume-0/content?path=notes.txt", "text");
await add.template("tools");
const [template, webhook] = [await api("GET /v1/templates/tools"), await add.webhook("hook")];
const ended = await create();
await api(`DELETE /v1/sandboxes/${ended.id}`);

const here = `sandboxes/${SANDBOX}`;
// Each has a name, an address and a text that it shows. `tab` or `filter` is timed in place of the
// load. `change` makes a change through the API, and returns the text by which that shows.
const VIEWS = [
  ["Sandboxes", "sandboxes", "suspended ·", { change: creates({}) }],
  [
    "Sandboxes, a search for the oldest",
    "sandboxes",
    "run=number-0000",
    { filter: "number-0000", after: "suspended ·", change: creates({ run: "number-0000" }) },
  ],
  ["A sandbox", here, "job", { change: wakesForLonger }],
  ["A sandbox's terminal", here, "user@", { tab: "Terminal" }],
  ["A sandbox's files", here, ".bashrc", { tab: "Files" }],
  ["A sandbox's egress", here, "of the last 500", { tab: "Egress", change: looksUp("one.test") }],
  ["A sandbox's timeline", here, "host refused", { tab: "Timeline", change: fails("timeline-1") }],
  ["A sandbox's log", here, "Started from", { tab: "Log", change: takesSnapshot }],
  ["A deleted sandbox", `sandboxes/${ended.id}`, "Killed"],
  ["Egress", "egress", "of the last 500", { change: looksUp("two.test") }],
  [
    "Egress, a search for a common host",
    "egress",
    "The newest 500 that match",
    { filter: "host-5", after: "of the last 500" },
  ],
  [
    "Egress, a search of the whole log",
    "egress",
    "found in the whole log",
    { filter: "rare.", after: "of the last 500", change: looksUp("rare.test") },
  ],
  ["Templates", "templates", "tools", { change: adding("template", "template-new") }],
  [
    "A template",
    `templates/${template.id}`,
    "999",
    { change: async () => (await add.template("tools")).id },
  ],
  ["Catalogue", "catalogue", "XFCE"],
  ["Snapshots", "snapshots", "snapshot-19", { change: adding("snapshot", "snapshot-new") }],
  ["Volumes", "volumes", "volume-19", { change: adding("volume", "volume-new") }],
  ["A volume", "volumes/volume-0", "notes.txt"],
  ["Secrets", "secrets", "secret-19", { change: adding("secret", "secret-new") }],
  ["Events", "events", "checkpointed", { change: creates({}) }],
  ["Webhooks", "webhooks", "a.test", { change: adding("webhook", "hook-new") }],
  ["A webhook", `webhooks/${webhook.id}`, ended.id, { change: creates({}) }],
  ["Usage", "usage", "default"],
  ["Nodes", "nodes", "ready", { key: OPERATOR_KEY }],
  ...["Teams", "Keys", "Quotas", "Changes"].map((name) => [
    name,
    name.toLowerCase(),
    "team-19",
    { key: OPERATOR_KEY, change: adding("team", `new-in-${name.toLowerCase()}`) },
  ]),
];

async function wakesForLonger() {
  await api(`POST /v1/sandboxes/${SANDBOX}/pause`);
  await api(`POST /v1/sandboxes/${SANDBOX}/wake`, { timeout: 5 * 3600 });
  return "in 4 h";
}

async function takesSnapshot() {
  await api(`POST /v1/sandboxes/${SANDBOX}/snapshots`, { name: "logged" });
  return "Snapshot logged";
}

/** Runs in the page, before its own scripts. */
function instrument() {
  window.whenShown = (text) =>
    new Promise((done, fail) => {
      setTimeout(() => fail(new Error(`It never showed "${text}".`)), 20_000);
      const observer = new MutationObserver(look);
      function look() {
        if (!document.querySelector("main")?.textContent.includes(text)) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now())));
      }
      observer.observe(document, { childList: true, subtree: true, characterData: true });
      look();
    });
  window.loaded = whenShown(sessionStorage.getItem("awaited"));
}

/** Runs in the page. */
async function act({ tab, filter, text }) {
  const began = performance.now();
  if (tab)
    [...document.querySelectorAll("[role=tab]")].find((it) => it.textContent === tab).click();
  else {
    document.querySelector(".filter").value = filter;
    document.querySelector(".filter").dispatchEvent(new Event("input"));
  }
  return (await whenShown(text)) - began;
}

await using browser = await launch();
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
await page.addInitScript(instrument);

async function measure(at, text, { key = KEY, tab, filter, after, change } = {}) {
  const [times, awaited] = [[], tab ? "running" : (after ?? text)];
  for (let round = 0; round < ROUNDS; round++) {
    await page.goto(`${SERVER}/console/icon.svg`);
    await page.evaluate(
      (items) => items.forEach((item) => sessionStorage.setItem(...item)),
      Object.entries({ key, awaited }),
    );
    await page.goto(`${SERVER}/console#/${at}`, { waitUntil: "commit" });
    const loading = await page.evaluate(() => loaded);
    times.push(tab || filter ? await page.evaluate(act, { tab, filter, text }) : loading);
  }
  if (!change) return { times };
  const news = await change();
  const changed = performance.now();
  await page.evaluate((news) => whenShown(news), news);
  return { times, delay: performance.now() - changed };
}

for (const [name, ...view] of VIEWS) {
  try {
    console.log(JSON.stringify({ name, ...(await measure(...view)) }));
  } catch (error) {
    console.error(name, error.message, (await page.locator("body").innerText()).slice(0, 600));
    process.exitCode = 1;
  }
}
