// A Jupyter kernel for JavaScript and TypeScript. It answers only what the server asks.
"use strict";
const { inspect } = require("node:util");
const { connect } = require("./wire");
const { captureOutput } = require("./output");
const { followSandbox, applyVariables } = require("./environment");
const { evaluate } = require("./evaluate");
const { compile } = require("./compile");

async function main() {
  const wire = await connect(process.argv[2]);
  let request = null;
  let count = 0;
  const flush = captureOutput((name, text) => wire.publish(request, "stream", { name, text }));
  const publish = (type, content) => {
    flush();
    wire.publish(request, type, content);
  };

  // A stray timer or promise must not take the context's state with it.
  process.on("uncaughtException", (error) => console.error("Uncaught", error));
  // Node would exit while a cell awaits a promise that nothing is left to settle.
  setInterval(() => {}, 2 ** 30);

  async function execute({ content, metadata }) {
    const execution_count = ++count;
    publish("execute_input", { code: content.code, execution_count });
    followSandbox();
    const before = applyVariables(metadata.variables ?? {});
    try {
      const { value } = await evaluate(compile(content.code, metadata.language));
      if (value !== undefined) {
        publish("execute_result", { execution_count, data: represent(value), metadata: {} });
      }
      return { status: "ok", execution_count };
    } catch (thrown) {
      const error = describe(thrown);
      publish("error", error);
      return { status: "error", execution_count, ...error };
    } finally {
      applyVariables(before);
    }
  }

  for await (request of wire.requests()) {
    publish("status", { execution_state: "busy" });
    if (request.header.msg_type === "execute_request") {
      await wire.reply(request, "execute_reply", await execute(request));
    } else if (request.header.msg_type === "kernel_info_request") {
      const language_info = { name: "javascript", version: process.versions.node };
      const info = { status: "ok", protocol_version: "5.3", language_info };
      await wire.reply(request, "kernel_info_reply", info);
    }
    publish("status", { execution_state: "idle" });
  }
}

function represent(value) {
  const oneLine = typeof value === "string" && { breakLength: Infinity };
  const data = { "text/plain": inspect(value, { maxStringLength: null, ...oneLine }) };
  if (Array.isArray(value) || value?.constructor === Object) {
    try {
      data["application/json"] = JSON.parse(JSON.stringify(value));
    } catch {
      // It has a cycle or a BigInt, so the text must do.
    }
  }
  return data;
}

function describe(thrown) {
  if (!(thrown instanceof Error)) {
    const evalue = typeof thrown === "string" ? thrown : inspect(thrown);
    return { ename: "Error", evalue, traceback: [] };
  }
  const isOurs = (line) => /^\s+at /.test(line) && /node:(inspector|vm)|evalmachine/.test(line);
  const lines = String(thrown.stack ?? "").split("\n");
  const traceback = lines.filter((line) => !isOurs(line) && !line.includes(__dirname));
  return { ename: String(thrown.name), evalue: String(thrown.message), traceback };
}

main().catch(() => process.exit(1));
