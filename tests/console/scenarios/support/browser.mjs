// The browser that the variable FIREFOX or CHROMIUM names.

import { firefox } from "playwright-core";
import { launch as launchChromium } from "../chromium.mjs";

const { FIREFOX } = process.env;

/** The channel drives an unmodified Firefox, over WebDriver BiDi. */
export const launch = () =>
  FIREFOX ? firefox.launch({ channel: "moz-firefox", executablePath: FIREFOX }) : launchChromium();
