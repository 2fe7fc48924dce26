// A shell in the sandbox. It lasts while the user is on the sandbox's page.

import { Shell } from "../../client/shell.js";
import { h, put } from "../../widgets/dom.js";
import { toastError } from "../../widgets/feedback.js";
import { openTerminal } from "../../widgets/xterm.js";

const HINT = "Shift+Tab leaves the terminal. Leaving this page ends the shell.";
const CUT_OFF = "The connection is lost. What you type will be sent when it is back.";
const GAP = "\r\n\x1b[90m[Output may be missing here.]\x1b[0m\r\n";

const encoder = new TextEncoder();

export function terminalPanel({ signal, path, watch, isRunning }) {
  const screen = h("div.screen");
  const status = h("span", { role: "status" });
  const button = h("button.small", { onclick: () => (shell ? shell.close() : start()) });
  const element = h("div.terminal-card", screen, h("footer", status, button));
  let [shell, terminal, state, outcome] = [null, null, null, null];

  function draw() {
    const usual = shell ? (shell.isCutOff ? CUT_OFF : HINT) : outcome;
    const text = state && !isRunning() ? `The sandbox is ${state}.` : usual;
    if (status.textContent !== text) put(status, text);
    put(button, shell ? "Close shell" : "New shell");
    button.disabled = !isRunning();
    screen.classList.toggle("idle", !shell || !isRunning());
  }

  async function start() {
    shell = new Shell(path, isRunning, draw);
    draw();
    try {
      terminal ??= connected(await openTerminal(screen));
      if (signal.aborted) return terminal.dispose();
      terminal.reset();
      terminal.focus();
      outcome = await relay(shell, terminal);
    } catch (error) {
      outcome = `The shell was lost: ${error.message.replace(/\.?$/, ".")}`;
    }
    shell = null;
    draw();
  }

  function connected(terminal) {
    function type(bytes) {
      const isDropped = shell?.type(bytes) === false;
      if (isDropped) toastError(new Error("That is too much input at once. Upload it as a file."));
    }
    terminal.onData((text) => type(encoder.encode(text)));
    terminal.onBinary((text) => type(bytesOf(text)));
    terminal.onResize(() => shell?.resize(sizeOf(terminal)));
    return terminal;
  }

  watch((sandbox) => {
    state = sandbox.state;
    draw();
    if (isRunning() && !shell && !outcome && element.checkVisibility()) start();
  });
  signal.addEventListener("abort", () => {
    shell?.close();
    terminal?.dispose();
  });

  function onOpen() {
    if (isRunning() && !shell && !outcome) start();
    else terminal?.focus();
  }
  return { element, onOpen };
}

/** Returns how it ended. Waiting for each write keeps a flood of output out of the page's memory. */
async function relay(shell, terminal) {
  const write = (data) => new Promise((done) => terminal.write(data, done));
  for await (const event of shell.run(sizeOf(terminal))) {
    if (event.type === "output") await write(event.text ?? bytesOf(atob(event.base64)));
    if (event.type === "missed") await write(GAP);
    if (event.type === "exit") return `The shell ended with status ${event.status}.`;
  }
  return "The shell was closed.";
}

const sizeOf = ({ cols, rows }) => ({ columns: cols, rows });

const bytesOf = (latin1) => Uint8Array.from(latin1, (each) => each.charCodeAt(0));
