// Jupyter's wire format, on the shell and IOPub sockets.
"use strict";
const { createHmac, randomUUID } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { Publisher, Router } = require("zeromq");

const DELIMITER = "<IDS|MSG>";

exports.connect = async function (connectionFile) {
  const { ip, key, shell_port, iopub_port } = JSON.parse(readFileSync(connectionFile, "utf8"));
  const session = randomUUID();
  const shell = new Router();
  // With no timeout a send is done at once, so output leaves even while a cell holds the thread.
  const iopub = new Publisher({ sendTimeout: 0, sendHighWaterMark: 0 });
  await iopub.bind(`ipc://${ip}-${iopub_port}`);
  await shell.bind(`ipc://${ip}-${shell_port}`);

  const sign = (parts) =>
    parts.reduce((mac, part) => mac.update(part), createHmac("sha256", key)).digest("hex");

  function frames(request, msg_type, content) {
    const date = new Date().toISOString();
    const header = { msg_id: randomUUID(), session, username: "", date, msg_type, version: "5.3" };
    const parts = [header, request?.header ?? {}, {}, content].map((part) => JSON.stringify(part));
    return [DELIMITER, sign(parts), ...parts];
  }

  return {
    async *requests() {
      for await (const message of shell) {
        const start = message.findIndex((frame) => frame.toString() === DELIMITER);
        const [signature, ...parts] = message.slice(start + 1, start + 6);
        if (signature.toString() !== sign(parts)) continue;
        const [header, , metadata, content] = parts.map((part) => JSON.parse(part));
        yield { route: message.slice(0, start), header, metadata, content };
      }
    },
    reply: (request, type, content) =>
      shell.send([...request.route, ...frames(request, type, content)]),
    publish: (request, type, content) => void iopub.send(frames(request, type, content)),
  };
};
