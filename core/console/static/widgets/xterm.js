// xterm.js, loaded when the first terminal is opened.

import { h } from "./dom.js";

const SCROLLBACK_LINES = 5000;
const COLOURS = {
  background: "#11131a",
  foreground: "#d9dce6",
  cursor: "#a5adff",
  selectionBackground: "#3a4170",
  red: "#f4817f",
  green: "#6fd49b",
  yellow: "#e8c274",
  blue: "#86a8ff",
  magenta: "#cf9bf5",
  cyan: "#6fd0dd",
  brightBlack: "#7a8094",
  brightRed: "#ffa19f",
  brightGreen: "#8ee6b4",
  brightBlue: "#a5bfff",
};

let styled;

/** A terminal that fills `container`. Shift+Tab leaves it, and Tab goes to the shell. */
export async function openTerminal(container) {
  styled ??= new Promise((done) => {
    const href = "/console/xterm/xterm.css";
    document.head.append(h("link", { rel: "stylesheet", href, onload: done, onerror: done }));
  });
  // These are not modules: they define the globals Terminal and FitAddon.
  await Promise.all([import("/console/xterm/xterm.js"), import("/console/xterm/fit.js"), styled]);
  const terminal = new Terminal({
    fontFamily: getComputedStyle(container).fontFamily,
    fontSize: 13,
    lineHeight: 1.2,
    scrollback: SCROLLBACK_LINES,
    theme: COLOURS,
    logLevel: "off",
  });
  terminal.parser.registerOscHandler(8, () => true); // Output may not make links.
  terminal.attachCustomKeyEventHandler((event) => !(event.key === "Tab" && event.shiftKey));
  terminal.loadAddon(fitting(container));
  const others = new Set(document.body.children);
  terminal.open(container);
  // It measures letters in an element outside the page, which a screen reader would read out.
  for (const each of document.body.children) if (!others.has(each)) each.ariaHidden = "true";
  return terminal;
}

function fitting(container) {
  const addon = new FitAddon.FitAddon();
  const observer = new ResizeObserver(() => container.clientWidth && addon.fit());
  return {
    activate(terminal) {
      addon.activate(terminal);
      observer.observe(container);
    },
    dispose: () => observer.disconnect(),
  };
}
