// Scenarios for the JavaScript SDK.

import { deepEqual, equal, ok, rejects } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import * as e2b from "e2b";
import { disposable, eventually, main, scenario, unique } from "./runner.mjs";

const { Sandbox, Secret, Template } = e2b;
const BINARY = randomBytes(2 ** 21);
const ONLY_A = { allowOut: ["a.test"], denyOut: ["0.0.0.0/0"] };
const READING = { background: true, stdin: true };

const create = (...options) => disposable(Sandbox.create(...options));
const out = async (sandbox, ...command) => (await sandbox.commands.run(...command)).stdout.trim();
const field = (items, name) => items.map((item) => item[name]);
const authorizing = (value) => ({
  rules: { "a.test": [{ transform: { headers: { Authorization: value } } }] },
});

/** Returns the status and the body. Unlike Node, curl always resolves `*.localhost`. */
function curl(...options) {
  const printed = execFileSync("curl", ["-sS", "-w", "%{http_code}", ...options]).toString();
  return [Number(printed.slice(-3)), printed.slice(0, -3)];
}

async function reachable(sandbox) {
  const script = "for host in a.test b.test; do curl -sfo /dev/null $host && echo $host; done";
  return (await out(sandbox, `${script}; true`)).split("\n").filter(Boolean);
}

/** Guests do not trust the origins' own certificates, which they see where there is no rule. */
async function authorizationSeenBy(host, sandbox) {
  return JSON.parse(await out(sandbox, `curl -sS --insecure https://${host}`)).authorization;
}

scenario("Create, list, kill", async () => {
  const metadata = { group: unique(), "odd key": "a&b=c%" };
  await using first = await create({ metadata });
  await using second = await create({ metadata });
  const info = await first.getInfo();
  deepEqual([info.metadata, info.state], [metadata, "running"]);
  const pages = Sandbox.list({ query: { metadata }, limit: 1 });
  const listed = [];
  while (pages.hasNext) listed.push(field(await pages.nextItems(), "sandboxId"));
  deepEqual(listed, [[second.sandboxId], [first.sandboxId]]);
  equal(await out(await Sandbox.connect(first.sandboxId), "echo $E2B_SANDBOX_ID"), first.sandboxId);
  ok(await first.isRunning());
  deepEqual([await first.kill(), await first.kill(), await first.isRunning()], [true, false, false]);
});

scenario("Timeouts", async () => {
  await using sandbox = await create({ timeoutMs: 600_000 });
  const info = await sandbox.getInfo();
  equal(info.endAt - info.startedAt, 600_000);
  const askedAt = Date.now();
  await sandbox.setTimeout(1_200_000);
  ok((await sandbox.getInfo()).endAt > askedAt + 1_199_000);
  await rejects(sandbox.commands.run("sleep 600", { timeoutMs: 1000 }), e2b.TimeoutError);
  await sandbox.setTimeout(1000);
  await eventually(async () => !(await sandbox.isRunning()));
});

scenario("Commands", async () => {
  await using sandbox = await create({ envs: { A: "sandbox" } });
  const options = { envs: { B: "é" }, cwd: "/tmp", user: "root" };
  equal(await out(sandbox, "echo $A $B $PWD $(whoami)", options), "sandbox é /tmp root");
  let [stdout, stderr] = ["", ""];
  await sandbox.commands.run("seq 100000; echo warning >&2", {
    onStdout: (text) => void (stdout += text),
    onStderr: (text) => void (stderr += text),
  });
  equal(stdout, Array.from({ length: 100_000 }, (_, n) => `${n + 1}\n`).join(""));
  equal(stderr, "warning\n");

  const started = await sandbox.commands.run("sleep 600", { background: true, timeoutMs: 0 });
  await started.disconnect();
  deepEqual(field(await sandbox.commands.list(), "pid"), [started.pid]);
  const attached = await sandbox.commands.connect(started.pid);
  ok(await sandbox.commands.kill(started.pid));
  await rejects(attached.wait(), { name: "CommandExitError", exitCode: -1 });
  ok(!(await sandbox.commands.kill(started.pid)));
});

scenario("Standard input", async () => {
  await using sandbox = await create();
  equal(await out(sandbox, "wc -c"), "0");
  const reader = await sandbox.commands.run("head -n 2", READING);
  for (const line of ["one\n", "två\n"]) await sandbox.commands.sendStdin(reader.pid, line);
  equal((await reader.wait()).stdout, "one\ntvå\n");
});

scenario("Closing standard input", async () => {
  await using sandbox = await create();
  const counter = await sandbox.commands.run("wc -c", READING);
  await counter.sendStdin(BINARY.subarray(0, 200_000));
  await counter.closeStdin();
  equal((await counter.wait()).stdout, "200000\n");
});

scenario("PTY", async () => {
  await using sandbox = await create();
  const screen = [];
  const options = { rows: 24, cols: 80, envs: { A: "set" }, onData: (data) => screen.push(data) };
  const shell = await sandbox.pty.create(options);
  await sandbox.pty.resize(shell.pid, { rows: 40, cols: 100 });
  await sandbox.pty.sendInput(shell.pid, Buffer.from("echo $A $(stty size); exit\n"));
  equal((await shell.wait()).exitCode, 0);
  ok(Buffer.concat(screen).includes("set 40 100"));
  ok(await sandbox.pty.kill((await sandbox.pty.create(options)).pid));
});

scenario("Files", async () => {
  await using sandbox = await create();
  const { files } = sandbox;
  equal((await files.write("a dir/é+.txt", "héllo")).path, "/home/user/a dir/é+.txt");
  equal(await files.read("a dir/é+.txt"), "héllo");
  const blob = new Blob([BINARY]);
  for (const options of [{}, { gzip: true }, { useOctetStream: true }]) {
    for (const data of [blob, blob.stream(), await blob.arrayBuffer()]) {
      await files.write("binary", data, options);
      ok(BINARY.equals(await files.read("binary", { format: "bytes" })));
      await files.remove("binary");
    }
  }
  const odd = "tree/b/é; 100%";
  await files.write([
    { path: "tree/a", data: blob },
    { path: odd, data: "" },
  ]);
  equal(await files.read(odd), "");
  ok(BINARY.equals(await buffer(await files.read("tree/a", { format: "stream", gzip: true }))));
  deepEqual(field(await files.list("tree", { depth: 2 }), "name"), ["a", "b", odd.slice(7)]);
  const info = await files.getInfo("tree/a");
  deepEqual([info.type, info.size, info.owner], ["file", BINARY.length, "user"]);
  deepEqual([await files.makeDir("new"), await files.makeDir("new")], [true, false]);
  equal((await files.rename("tree", "new/tree")).path, "/home/user/new/tree");
  deepEqual([await files.exists("tree"), await files.exists("new/tree/a")], [false, true]);
});

scenario("File metadata", async () => {
  await using sandbox = await create();
  await sandbox.files.write("noted", "text", { metadata: { author: "ada" } });
  deepEqual((await sandbox.files.getInfo("noted")).metadata, { author: "ada" });
});

scenario("Watching", async () => {
  await using sandbox = await create();
  await sandbox.files.makeDir("watched/below");
  const seen = new Set();
  const note = (event) => void seen.add(`${event.type} ${event.name}`);
  const watcher = await sandbox.files.watchDir("watched", note, { recursive: true });
  await sandbox.files.write("watched/below/file", "text");
  await sandbox.files.remove("watched/below/file");
  await eventually(() => ["create", "write", "remove"].every((it) => seen.has(`${it} below/file`)));
  await watcher.stop();
});

scenario("Signed URLs", async () => {
  await using sandbox = await create();
  const body = new FormData();
  body.append("file", new Blob(["sent"]));
  equal((await fetch(await sandbox.uploadUrl("a b.txt"), { method: "POST", body })).status, 200);
  equal(await sandbox.files.read("a b.txt"), "sent");
  const lasting = (seconds) => sandbox.downloadUrl("a b.txt", { useSignatureExpiration: seconds });
  equal(await (await fetch(await lasting(600))).text(), "sent");
  equal((await fetch((await lasting(600)).replace(".txt", ".other"))).status, 401);
  equal((await fetch(await lasting(-600))).status, 401);
});

scenario("Ports", async () => {
  for (const allowPublicTraffic of [true, false]) {
    await using sandbox = await create({ network: { allowPublicTraffic } });
    await sandbox.files.write("page", "served");
    await sandbox.commands.run("python -m http.server 8000 &> /dev/null &");
    await sandbox.commands.run("until curl -s localhost:8000; do sleep 0.1; done");
    const url = `http://${sandbox.getHost(8000)}/page`;
    const token = `E2B-Traffic-Access-Token: ${sandbox.trafficAccessToken}`;
    equal(curl(url)[0], allowPublicTraffic ? 200 : 403);
    deepEqual(curl(url, "-H", token), [200, "served"]);
  }
});

scenario("Concurrent async calls", async () => {
  await using sandbox = await create();
  const names = Array.from({ length: 40 }, (_, n) => `file-${n}`);
  const seen = new Set();
  await sandbox.files.makeDir("watched");
  const watcher = await sandbox.files.watchDir("watched", (event) => void seen.add(event.name));
  const use = async (name) => {
    await sandbox.files.write(`watched/${name}`, name);
    return out(sandbox, `cat watched/${name}`);
  };
  deepEqual(await Promise.all(names.map(use)), names);
  await eventually(() => names.every((name) => seen.has(name)));
  await watcher.stop();
});

scenario("Pause and resume", async () => {
  const metadata = { group: unique() };
  await using sandbox = await create({ metadata });
  const waiting = await sandbox.commands.run("head -n 1", { ...READING, timeoutMs: 0 });
  await waiting.disconnect();
  deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false]);
  ok(!(await sandbox.isRunning()));
  const paused = await Sandbox.list({ query: { metadata, state: ["paused"] } }).nextItems();
  deepEqual(field(paused, "sandboxId"), [sandbox.sandboxId]);
  await sandbox.connect();
  const attached = await sandbox.commands.connect(waiting.pid);
  await attached.sendStdin("still here\n");
  equal((await attached.wait()).stdout, "still here\n");
});

scenario("Auto-pause and auto-resume", async () => {
  await using sandbox = await create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  await sandbox.files.write("kept", "text");
  await sandbox.setTimeout(1000);
  await eventually(async () => (await sandbox.getInfo()).state === "paused");
  equal(await out(sandbox, "cat kept"), "text");
  equal((await sandbox.getInfo()).state, "running");
});

scenario("Snapshots", async () => {
  await using source = await create();
  await source.files.write("state", "before");
  const { snapshotId } = await source.createSnapshot({ name: unique() });
  await source.files.write("state", "after");
  deepEqual(field(await source.listSnapshots().nextItems(), "snapshotId"), [snapshotId]);
  await using restored = await create(snapshotId);
  equal(await restored.files.read("state"), "before");
  await restored.kill();
  ok(await Sandbox.deleteSnapshot(snapshotId));
  ok(!(await Sandbox.deleteSnapshot(snapshotId)));
});

scenario("Fork", async () => {
  await using source = await create();
  await source.files.write("state", "shared");
  const forks = await source.fork({ count: 2, timeoutMs: 300_000 });
  await using first = await disposable(forks[0]);
  await using second = await disposable(forks[1]);
  await first.files.write("state", "own");
  const states = await Promise.all([source, first, second].map((it) => it.files.read("state")));
  deepEqual(states, ["shared", "own", "shared"]);
});

scenario("Network policy", async () => {
  for (const [options, expected] of [
    [{}, ["a.test", "b.test"]],
    [{ network: ONLY_A }, ["a.test"]],
    [{ allowInternetAccess: false }, []],
  ]) {
    await using sandbox = await create(options);
    deepEqual(await reachable(sandbox), expected);
  }
});

scenario("Network updates", async () => {
  await using sandbox = await create();
  await sandbox.updateNetwork(ONLY_A);
  deepEqual(await reachable(sandbox), ["a.test"]);
  deepEqual((await sandbox.getInfo()).network.allowOut, ["a.test"]);
  await sandbox.updateNetwork({});
  deepEqual(await reachable(sandbox), ["a.test", "b.test"]);
});

scenario("Header rules", async () => {
  await using sandbox = await create({ network: authorizing("added") });
  equal(await authorizationSeenBy("a.test", sandbox), "added");
  equal(await authorizationSeenBy("b.test", sandbox), undefined);
});

// The origin echoes the header, and the gateway masks the echo with one star for each byte.
scenario("Secrets", async () => {
  const { name } = await Secret.create(unique(), "x".repeat(10));
  ok(field(await Secret.list().nextItems(), "name").includes(name));
  await using sandbox = await create({ network: authorizing(Secret.fill(name)) });
  equal(await authorizationSeenBy("a.test", sandbox), "*".repeat(10));
  equal((await Secret.update(name, "y".repeat(20))).version, 2);
  equal(await authorizationSeenBy("a.test", sandbox), "*".repeat(20));
  deepEqual([await Secret.destroy(name), await Secret.exists(name)], [true, false]);
  await rejects(Secret.getInfo(name), e2b.SecretNotFoundError);
});

scenario("Metrics", async () => {
  await using sandbox = await create();
  const sample = await eventually(async () => (await sandbox.getMetrics()).at(-1));
  const info = await sandbox.getInfo();
  deepEqual([sample.cpuCount, sample.memTotal], [info.cpuCount, info.memoryMB * 2 ** 20]);
  ok(0 < sample.memUsed && sample.memUsed < sample.memTotal);
  ok(sample.diskUsed < sample.diskTotal);
  deepEqual(await sandbox.getMetrics({ end: new Date(info.startedAt - 3_600_000) }), []);
});

scenario("Volumes", async () => {
  const { Volume } = e2b;
  const { volumeId, name } = await Volume.create(unique());
  const volume = await Volume.connect(volumeId);
  equal((await Volume.getInfo(volumeId)).name, name);
  ok(field(await Volume.list(), "name").includes(name));
  equal((await volume.makeDir("/a/b", { force: true, mode: 0o755, uid: 1000 })).mode, 0o755);
  equal((await volume.writeFile("/a/b/large", new Blob([BINARY]))).size, BINARY.length);
  await rejects(volume.writeFile("/a/b/large", "other"), { message: /already exists/ });
  deepEqual(Buffer.from(await volume.readFile("/a/b/large", { format: "bytes" })), BINARY);
  deepEqual(await buffer(await volume.readFile("/a/b/large", { format: "stream" })), BINARY);
  equal((await volume.readFile("/a/b/large", { format: "blob" })).size, BINARY.length);
  equal((await volume.updateMetadata("/a/b/large", { gid: 5 })).gid, 5);
  deepEqual(field(await volume.list("/", { depth: 3 }), "path"), ["/a", "/a/b", "/a/b/large"]);

  await using first = await create({ volumeMounts: { "/mnt/v": volume } });
  await using second = await create({ volumeMounts: { "/data": name } });
  deepEqual((await second.getInfo()).volumeMounts, [{ name, path: "/data" }]);
  await out(first, "echo -n shared > /mnt/v/a/b/text");
  await second.pause();
  await second.connect();
  equal(await out(second, "cat /data/a/b/text"), "shared");
  equal(await volume.readFile("/a/b/text"), "shared");
  equal((await volume.getInfo("/a/b/text")).uid, 1000);
  await volume.remove("/a");
  equal(await volume.exists("/a"), false);
  await rejects(volume.readFile("/a/b/text"), e2b.VolumePathNotFoundError);
  deepEqual([await Volume.destroy(volumeId), await Volume.destroy(volumeId)], [true, false]);
  await rejects(Volume.connect(volumeId), e2b.VolumeNotFoundError);
});

scenario("Template builds", async () => {
  const [name, log, context] = [unique(), [], resolve(mkdtempSync("context-"))];
  writeFileSync(`${context}/given`, name);
  const template = Template({ fileContextPath: context })
    .fromTemplate("base")
    .copy("given", "/home/user/given")
    .runCmd("tr a-z A-Z < given | tee built")
    .setStartCmd("touch /tmp/started; sleep 600", e2b.waitForFile("/tmp/started"));
  const onBuildLogs = (entry) => log.push(entry.message);
  const { templateId } = await Template.build(template, name, { memoryMB: 256, onBuildLogs });
  ok(log.some((line) => line.includes(name.toUpperCase())));
  deepEqual([await Template.exists(name), await Template.exists(unique())], [true, false]);
  await Template.assignTags(name, "stable");
  deepEqual(field(await Template.getTags(templateId), "tag").sort(), ["default", "stable"]);
  await using sandbox = await create(`${name}:stable`);
  equal(await out(sandbox, "cat built /tmp/started"), name.toUpperCase());
  equal((await sandbox.getInfo()).memoryMB, 256);
  const failing = Template().fromTemplate("base").runCmd("exit 7");
  await rejects(Template.build(failing, unique()), { name: "BuildError", message: /exit 7/ });
});

scenario("Error classes", async () => {
  const apiKey = `e2b_${randomBytes(20).toString("hex")}`;
  await rejects(Sandbox.create({ apiKey }), e2b.AuthenticationError);
  await rejects(Sandbox.create(unique()), { name: "SandboxError", message: /404/ });
  await using sandbox = await create();
  const { commands, files } = sandbox;
  const exit = { name: "CommandExitError", exitCode: 3, stderr: "why\n" };
  await rejects(commands.run("echo why >&2; exit 3"), exit);
  await rejects(files.read("missing"), e2b.FileNotFoundError);
  await rejects(files.getInfo("missing"), e2b.FileNotFoundError);
  await rejects(files.write("/tmp", new Blob([BINARY])), e2b.InvalidArgumentError);
  await rejects(commands.run("true", { cwd: "/missing" }), e2b.InvalidArgumentError);
  await rejects(commands.run("true", { user: "stranger" }), e2b.AuthenticationError);
  const cutShort = await commands.run("sleep 600", { background: true, timeoutMs: 0 });
  await sandbox.kill();
  await rejects(cutShort.wait(), e2b.TimeoutError);
  await rejects(commands.run("true"), e2b.TimeoutError);
  await rejects(files.read("any"), e2b.TimeoutError);
  for (const call of ["getInfo", "connect", "pause"]) {
    await rejects(sandbox[call](), e2b.SandboxNotFoundError);
  }
});

await main();
