// An unmodified Firefox, driven over WebDriver BiDi. Playwright lacks two things there, which are
// added here through its internals. Its release is pinned in `browsers.py`.

import { firefox } from "playwright-for-firefox";

const APPEARANCE = "layout.css.prefers-color-scheme.content-override";

export async function launch() {
  const browser = await firefox.launch({
    channel: "moz-firefox",
    executablePath: process.env.FIREFOX,
    args: ["--remote-allow-system-access"], // To change a setting while it runs.
  });
  const driver = browser._connection.toImpl(browser);
  identifyDownloads(driver._connection._transport);
  const newContext = browser.newContext.bind(browser);
  browser.newContext = async (options) =>
    (await newContext(options)).on("page", (page) => {
      page.emulateMedia = ({ colorScheme }) => appear(driver._browserSession, page, colorScheme);
    });
  return browser;
}

/** Playwright ignores a download that has no id, and Firefox gives none to that of a blob. */
function identifyDownloads(transport) {
  const { onmessage } = transport;
  transport.onmessage = (message) => {
    const { method, params } = message;
    if (method?.startsWith("browsingContext.download")) params.navigation ??= params.url;
    onmessage(message);
  };
}

/** Firefox cannot emulate a theme, so this changes its setting for the appearance of websites. */
async function appear(session, page, scheme) {
  const { contexts } = await session.send("browsingContext.getTree", { "moz:scope": "chrome" });
  await session.send("script.evaluate", {
    expression: `Services.prefs.setIntPref("${APPEARANCE}", ${scheme === "dark" ? 0 : 1})`,
    target: { context: contexts[0].context },
    awaitPromise: false,
  });
  await page.waitForFunction((it) => matchMedia(`(prefers-color-scheme: ${it})`).matches, scheme);
}
