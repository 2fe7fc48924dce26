// The browser that the variable FIREFOX or CHROMIUM names.

import { launch as launchChromium } from "../chromium.mjs";

export const launch = async () =>
  process.env.FIREFOX ? (await import("./firefox.mjs")).launch() : launchChromium();
