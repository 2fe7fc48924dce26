// The same as sdk_client.py, for the JavaScript SDK.
import { randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import { Sandbox } from "e2b";

const size = Number(process.argv[2]) * 2 ** 20;
const data = new Blob([randomBytes(size)]);
const sandbox = await Sandbox.create({ timeoutMs: 3_600_000 });
await sandbox.commands.run(`yes ${"x".repeat(79)} | head -c ${size} > /tmp/text`);

function expect(length) {
  if (length !== size) throw new Error(`${length} bytes arrived in place of ${size}`);
}

const operations = {
  command: () => sandbox.commands.run("true"),
  upload: () => sandbox.files.write("/tmp/bench", data),
  download: async () => expect((await sandbox.files.read("/tmp/bench", { format: "bytes" })).length),
  output: async () => expect((await sandbox.commands.run("cat /tmp/text")).stdout.length),
};
for await (const name of createInterface({ input: process.stdin })) {
  const began = performance.now();
  await operations[name]();
  console.log((performance.now() - began) / 1000);
}
await sandbox.kill();
