// What every scenario has: a browser, a team of its own, and the checks that always hold.

import { deepEqual, ok } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { launch } from "./support/browser.mjs";

export const { E2B_API_URL: SERVER, E2B_API_KEY: KEY, OPERATOR_KEY, TEAM } = process.env;

const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 120_000);
// Firefox logs these as errors of the page, although nothing was thrown.
const LOST_SOCKET =
  /^(Firefox can.t establish a connection to the server at|The connection to) wss?:/;

/** Fails too if the page throws, breaks its policy, opens an alert or calls another origin. */
export async function scenario(steps, { origin = SERVER } = {}) {
  await using browser = await launch();
  const context = await browser.newContext({
    viewport: { width: 1280, height: 800 },
    ignoreHTTPSErrors: true, // The server's own authority is in no browser's store.
  });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const problems = [];
  page.on("pageerror", (error) => LOST_SOCKET.test(error.message) || problems.push(error.stack));
  page.on("dialog", (dialog) => problems.push(`alert: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => {
    const url = request.url();
    if (new URL(url).origin !== origin || url.includes(KEY)) problems.push(`requested ${url}`);
  });
  await page.exposeFunction("violated", (directive) => problems.push(`violated ${directive}`));
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) => violated(event.violatedDirective)),
  );
  try {
    await steps(page);
  } catch (error) {
    console.error(problems, await page.locator("body").innerText());
    throw error;
  } finally {
    for (const { id } of (await api("GET /v1/sandboxes")).items) {
      await api(`DELETE /v1/sandboxes/${id}`);
    }
  }
  deepEqual(problems, []);
}

export async function signIn(page, { key = KEY, origin = SERVER, at = "" } = {}) {
  await page.goto(`${origin}/console${at}`);
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
  await page.getByText("Live ·").waitFor();
}

export const press = (scope, name, role = "button") =>
  scope.getByRole(role, { name, exact: true }).click();

export const rowWith = (page, hasText) => page.getByRole("row").filter({ hasText });

export async function openTerminal(page) {
  await press(page, "Terminal", "tab");
  await onScreen(page, /\$/);
}

export async function enter(page, line) {
  await page.keyboard.type(line);
  await page.keyboard.press("Enter");
}

export const onScreen = (page, hasText) => page.locator(".xterm-rows", { hasText }).waitFor();

export async function eventually(condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    ok(Date.now() < deadline, `still not true: ${condition}`);
    await sleep(100);
  }
}

/** The native API, with the team's key. A body that is not an object is sent as it is. */
export async function api(line, body) {
  const [method, path] = line.split(" ");
  const headers = { "X-API-Key": KEY };
  if (body?.constructor === Object) body = JSON.stringify(body);
  const response = await fetch(SERVER + path, { method, headers, body });
  const text = await response.text();
  ok(response.ok, text);
  return response.headers.get("content-type") === "application/json" ? JSON.parse(text) : text;
}

/** Sends the server "TERM" or "KILL", or has it "start". Returns what it logged meanwhile. */
export async function switchServer(action) {
  const response = await fetch(`${process.env.SWITCH}/${action}`, { method: "POST" });
  return response.text();
}

export const create = (body) => api("POST /v1/sandboxes", { timeout: 900, ...body });

export async function run(id, command) {
  const stream = await api(`POST /v1/sandboxes/${id}/commands`, { command });
  const lines = stream.split("\n").filter((line) => line.startsWith("data: "));
  const events = lines.map((line) => JSON.parse(line.slice("data: ".length)));
  ok(events.at(-1).status === 0, stream);
  return events.map((event) => event.text ?? "").join("");
}
