// Turns writes to stdout and stderr into messages. A burst of writes shares one.
"use strict";
const { StringDecoder } = require("node:string_decoder");
const { setTimeout, clearTimeout } = require("node:timers");

const WINDOW_MS = 50;
const MESSAGES_PER_WINDOW = 50;
const BATCH_CHARACTERS = 65536;

// Returns a function that sends what is being held back.
exports.captureOutput = function (send) {
  let held = { name: "stdout", text: "" };
  let timer = null;
  let windowStart = 0;
  let writes = 0;

  function flush() {
    const { name, text } = held;
    held = { name, text: "" };
    clearTimeout(timer);
    timer = null;
    if (text) send(name, text);
  }

  function write(name, text) {
    if (name !== held.name) flush();
    held = { name, text: held.text + text };
    if (performance.now() - windowStart > WINDOW_MS) [windowStart, writes] = [performance.now(), 0];
    if (++writes <= MESSAGES_PER_WINDOW || held.text.length > BATCH_CHARACTERS) flush();
    else timer ??= setTimeout(flush, WINDOW_MS);
  }

  for (const name of ["stdout", "stderr"]) {
    const decoder = new StringDecoder();
    process[name].write = (chunk, ...rest) => {
      write(name, typeof chunk === "string" ? chunk : decoder.write(chunk));
      rest.find((argument) => typeof argument === "function")?.();
      return true;
    };
  }
  return flush;
};
