// Runs a script as a browser's console does: with top-level `await`, and `const` declared anew.
"use strict";
const { Session } = require("node:inspector");
const { createRequire } = require("node:module");
const path = require("node:path");
const vm = require("node:vm");

const GLOBAL_PACKAGES = "/usr/local/lib/node_modules/";
const filename = path.join(process.cwd(), "cell.js");
const session = new Session();
session.connect();

const hide = (name, value) => Object.defineProperty(globalThis, name, { value, writable: true });
const importHere = vm.runInThisContext("(name, options) => import(name, options)", {
  filename,
  importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
});
const requireHere = createRequire(filename);
const requireGlobal = createRequire(GLOBAL_PACKAGES);

// Where `npm install -g` put a package, if the context's directory has none of that name.
function globalPath(name, error) {
  if (!String(error.code).endsWith("MODULE_NOT_FOUND")) throw error;
  try {
    return requireGlobal.resolve(name);
  } catch {
    throw error;
  }
}

function requireAnywhere(name) {
  let file;
  try {
    file = requireHere.resolve(name);
  } catch (error) {
    file = globalPath(name, error);
  }
  return requireHere(file);
}

hide("require", Object.assign(requireAnywhere, requireHere));
hide("__import", (name, options) =>
  importHere(name, options).catch((error) => importHere(globalPath(name, error), options)),
);

// The inspector answers with a handle. This gives the value behind it.
function dereference({ objectId, unserializableValue, value }) {
  if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
  hide("__value", undefined);
  session.post("Runtime.callFunctionOn", {
    objectId,
    functionDeclaration: "(value) => { __value = value }",
    arguments: [{ objectId }],
  });
  const found = globalThis.__value;
  hide("__value", undefined);
  session.post("Runtime.releaseObject", { objectId });
  return found;
}

let interrupt = () => {};
process.on("SIGINT", () => interrupt());

// Resolves to { value }. A promise as the last expression is awaited.
exports.evaluate = (expression) =>
  new Promise((resolve, reject) => {
    interrupt = () => reject(Object.assign(new Error("Interrupted"), { name: "Interrupt" }));
    const settle = (error, answer) => {
      if (error) reject(error);
      else if (answer.exceptionDetails) reject(dereference(answer.result));
      else Promise.resolve(dereference(answer.result)).then((value) => resolve({ value }), reject);
    };
    hide("__run", () => session.post("Runtime.evaluate", { expression, replMode: true }, settle));
    // The handler above cannot run while a loop holds the thread, but this can break one.
    vm.runInThisContext("__run()", { breakOnSigint: true });
  });
