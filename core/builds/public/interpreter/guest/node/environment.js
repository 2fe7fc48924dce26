// The sandbox's variables, and fresh randomness in each clone. The twin of environment.py.
"use strict";
const { randomInt, randomUUID } = require("node:crypto");
const { closeSync, openSync, readFileSync, readSync } = require("node:fs");

let seen = {};
let ourRandom = Math.random;

// Sets each variable, or unsets it if undefined. Returns the changes that undo this.
function applyVariables(changes) {
  const entries = Object.entries(changes);
  const before = Object.fromEntries(entries.map(([name]) => [name, process.env[name]]));
  for (const [name, value] of entries) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  return before;
}

function followSandbox() {
  let current;
  try {
    current = JSON.parse(readFileSync("/run/environment.json", "utf8"));
  } catch {
    return;
  }
  if ([undefined, seen.E2B_SANDBOX_ID].includes(current.E2B_SANDBOX_ID)) return;
  const gone = Object.fromEntries(Object.keys(seen).map((name) => [name, undefined]));
  applyVariables({ ...gone, ...current });
  if (seen.E2B_SANDBOX_ID) reseedCrypto();
  // V8's generator cannot be reseeded, so it is replaced, unless a cell has put in its own.
  if (seen.E2B_SANDBOX_ID && Math.random === ourRandom) Math.random = ourRandom = systemRandom();
  seen = current;
}

function reseedCrypto() {
  process.dlopen({ exports: {} }, `${__dirname}/reseed.node`);
  // Node draws ahead for 128 UUIDs and 1,024 integers, so what it drew before is used up.
  for (let n = 0; n < 1024; n++) {
    randomUUID();
    randomInt(2);
  }
}

function systemRandom() {
  const pool = new Uint32Array(16384);
  let next = pool.length;
  return function random() {
    if (next === pool.length) {
      const source = openSync("/dev/urandom");
      readSync(source, pool);
      closeSync(source);
      next = 0;
    }
    return ((pool[next++] >>> 5) * 2 ** 26 + (pool[next++] >>> 6)) / 2 ** 53;
  };
}

module.exports = { applyVariables, followSandbox };
