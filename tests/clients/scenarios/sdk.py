"""Scenarios for the Python SDK, in calls that all of the matrix's releases spell alike."""

import asyncio
import inspect
import io
import json
import os
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import e2b
from e2b import AsyncSandbox, PtySize, Sandbox, SandboxQuery, SandboxState, Template
from e2b.sandbox_sync.commands.command import Commands
from e2b.sandbox_sync.filesystem.filesystem import Filesystem
from runner import eventually, main, raises, scenario, unique

BINARY = bytes(range(256)) * 8192
ONLY_A = {"allow_out": ["a.test"], "deny_out": ["0.0.0.0/0"]}


def out(sandbox, command, **options):
    return sandbox.commands.run(command, **options).stdout.strip()


def curl(*arguments):
    """Returns the status and the body. Unlike Python, curl always resolves `*.localhost`."""
    printed = subprocess.check_output(["curl", "-sS", "-w", "%{http_code}", *arguments], text=True)
    return int(printed[-3:]), printed[:-3]


def reaches(sandbox, host):
    return out(sandbox, f"curl -so /dev/null -w '%{{http_code}}' {host} || true") == "200"


def authorizing(value):
    return {"rules": {"a.test": [{"transform": {"headers": {"Authorization": value}}}]}}


def authorization_seen_by(host, sandbox):
    """Guests do not trust the origins' own certificates, which they see where there is no rule."""
    return json.loads(out(sandbox, f"curl -sS --insecure https://{host}")).get("authorization")


@scenario("Create, list, kill")
def lifecycle():
    metadata = {"group": unique(), "odd key": "a&b=c%"}
    with Sandbox.create(metadata=metadata) as first, Sandbox.create(metadata=metadata) as second:
        info = first.get_info()
        assert (info.metadata, info.state) == (metadata, SandboxState.RUNNING)
        pages, listed = Sandbox.list(SandboxQuery(metadata=metadata), limit=1), []
        while pages.has_next:
            listed.append([each.sandbox_id for each in pages.next_items()])
        assert listed == [[second.sandbox_id], [first.sandbox_id]]
        assert out(Sandbox.connect(first.sandbox_id), "echo $E2B_SANDBOX_ID") == first.sandbox_id
        assert first.is_running()
        assert (first.kill(), first.kill(), first.is_running()) == (True, False, False)


@scenario("Timeouts")
def timeouts():
    with Sandbox.create(timeout=600) as sandbox:
        info = sandbox.get_info()
        assert info.end_at - info.started_at == timedelta(seconds=600)
        asked_at = datetime.now(UTC)
        sandbox.set_timeout(1200)
        assert sandbox.get_info().end_at > asked_at + timedelta(seconds=1199)
        with raises(e2b.TimeoutException):
            sandbox.commands.run("sleep 600", timeout=1)
        sandbox.set_timeout(1)
        eventually(lambda: not sandbox.is_running())


@scenario("Commands")
def commands():
    with Sandbox.create(envs={"A": "sandbox"}) as sandbox:
        options = {"envs": {"B": "é"}, "cwd": "/tmp", "user": "root"}
        assert out(sandbox, "echo $A $B $PWD $(whoami)", **options) == "sandbox é /tmp root"
        stdout, stderr = [], []
        script = "seq 100000; echo warning >&2"
        sandbox.commands.run(script, on_stdout=stdout.append, on_stderr=stderr.append)
        assert "".join(stdout).split() == [str(n) for n in range(1, 100001)]
        assert "".join(stderr) == "warning\n"

        started = sandbox.commands.run("sleep 600", background=True, timeout=0)
        started.disconnect()
        assert [each.pid for each in sandbox.commands.list()] == [started.pid]
        attached = sandbox.commands.connect(started.pid)
        assert sandbox.commands.kill(started.pid)
        with raises(e2b.CommandExitException) as caught:
            attached.wait()
        assert caught[0].exit_code == -1
        assert not sandbox.commands.kill(started.pid)


@scenario("Standard input")
def standard_input():
    with Sandbox.create() as sandbox:
        assert out(sandbox, "wc -c") == "0"
        reader = sandbox.commands.run("head -n 2", background=True, stdin=True)
        for line in ("one\n", "två\n"):
            sandbox.commands.send_stdin(reader.pid, line)
        assert reader.wait().stdout == "one\ntvå\n"


@scenario("Closing standard input", needs=hasattr(Commands, "close_stdin"))
def closing_standard_input():
    with Sandbox.create() as sandbox:
        counter = sandbox.commands.run("wc -c", background=True, stdin=True)
        sandbox.commands.send_stdin(counter.pid, "x" * 200_000)
        sandbox.commands.close_stdin(counter.pid)
        assert counter.wait().stdout == "200000\n"


@scenario("PTY")
def pty():
    with Sandbox.create() as sandbox:
        shell, screen = sandbox.pty.create(PtySize(rows=24, cols=80), envs={"A": "set"}), []
        sandbox.pty.resize(shell.pid, PtySize(rows=40, cols=100))
        sandbox.pty.send_stdin(shell.pid, b"echo $A $(stty size); exit\n")
        assert shell.wait(on_pty=screen.append).exit_code == 0
        assert b"set 40 100" in b"".join(screen)
        assert sandbox.pty.kill(sandbox.pty.create(PtySize(rows=24, cols=80)).pid)


@scenario("Files")
def files():
    with Sandbox.create() as sandbox:
        files = sandbox.files
        assert files.write("a dir/é+.txt", "héllo").path == "/home/user/a dir/é+.txt"
        assert files.read("a dir/é+.txt") == "héllo"
        for options in ({}, {"gzip": True}, {"use_octet_stream": True}):
            files.write("binary", io.BytesIO(BINARY), **options)
            assert files.read("binary", format="bytes") == BINARY
            files.remove("binary")
        files.write_files([{"path": "tree/a", "data": BINARY}, {"path": "tree/b/c", "data": ""}])
        assert b"".join(files.read("tree/a", format="stream", gzip=True)) == BINARY
        assert [each.name for each in files.list("tree", depth=2)] == ["a", "b", "c"]
        info = files.get_info("tree/a")
        assert (info.type, info.size, info.owner) == (e2b.FileType.FILE, len(BINARY), "user")
        assert (files.make_dir("new"), files.make_dir("new")) == (True, False)
        assert files.rename("tree", "new/tree").path == "/home/user/new/tree"
        assert (files.exists("tree"), files.exists("new/tree/b/c")) == (False, True)


@scenario("File metadata", needs="metadata" in inspect.signature(Filesystem.write).parameters)
def file_metadata():
    with Sandbox.create() as sandbox:
        sandbox.files.write("noted", "text", metadata={"author": "ada"})
        assert sandbox.files.get_info("noted").metadata == {"author": "ada"}


@scenario("Watching")
def watching():
    with Sandbox.create() as sandbox:
        sandbox.files.make_dir("watched/below")
        watcher, seen = sandbox.files.watch_dir("watched", recursive=True), set()
        sandbox.files.write("watched/below/file", "text")
        sandbox.files.remove("watched/below/file")

        def saw_all():
            seen.update((each.name, each.type.value) for each in watcher.get_new_events())
            return seen >= {("below/file", kind) for kind in ("create", "write", "remove")}

        eventually(saw_all)
        watcher.stop()


@scenario("Signed URLs")
def signed_urls():
    with Sandbox.create() as sandbox:
        assert curl("-F", "file=sent;filename=x", sandbox.upload_url("a b.txt"))[0] == 200
        assert sandbox.files.read("a b.txt") == "sent"
        url = sandbox.download_url("a b.txt", use_signature_expiration=600)
        assert curl(url) == (200, "sent")
        assert curl(url.replace(".txt", ".other"))[0] == 401
        assert curl(sandbox.download_url("a b.txt", use_signature_expiration=-600))[0] == 401


@scenario("Ports")
def ports():
    for public in (True, False):
        with Sandbox.create(network={"allow_public_traffic": public}) as sandbox:
            sandbox.files.write("page", "served")
            sandbox.commands.run("python -m http.server 8000", background=True).disconnect()
            sandbox.commands.run("until curl -s localhost:8000; do sleep 0.1; done")
            url = f"http://{sandbox.get_host(8000)}/page"
            token = f"E2B-Traffic-Access-Token: {sandbox.traffic_access_token}"
            assert curl(url)[0] == (200 if public else 403)
            assert curl(url, "-H", token) == (200, "served")


@scenario("Concurrent async calls")
def concurrency():
    async def use(sandbox, name):
        await sandbox.files.write(f"watched/{name}", name)
        return (await sandbox.commands.run(f"cat watched/{name}")).stdout

    async def run():
        names, seen = [f"file-{n}" for n in range(40)], asyncio.Queue()
        async with await AsyncSandbox.create() as sandbox:
            await sandbox.files.make_dir("watched")
            watcher = await sandbox.files.watch_dir("watched", seen.put_nowait, timeout=0)
            assert await asyncio.gather(*(use(sandbox, name) for name in names)) == names
            while names:
                event = await seen.get()
                names = [name for name in names if name != event.name]
            await watcher.stop()

    asyncio.run(run())


@scenario("Pause and resume")
def pause_and_resume():
    with Sandbox.create(metadata=(metadata := {"group": unique()})) as sandbox:
        waiting = sandbox.commands.run("head -n 1", background=True, stdin=True, timeout=0)
        waiting.disconnect()
        sandbox.pause()
        assert not sandbox.is_running()
        query = SandboxQuery(metadata=metadata, state=[SandboxState.PAUSED])
        assert [each.sandbox_id for each in Sandbox.list(query).next_items()] == [
            sandbox.sandbox_id
        ]
        attached = sandbox.connect().commands.connect(waiting.pid)
        sandbox.commands.send_stdin(waiting.pid, "still here\n")
        assert attached.wait().stdout == "still here\n"


@scenario("Auto-pause and auto-resume")
def auto_pause():
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        sandbox.files.write("kept", "text")
        sandbox.set_timeout(1)
        eventually(lambda: sandbox.get_info().state == SandboxState.PAUSED)
        assert out(sandbox, "cat kept") == "text"
        assert sandbox.get_info().state == SandboxState.RUNNING


@scenario("Snapshots")
def snapshots():
    with Sandbox.create() as source:
        source.files.write("state", "before")
        saved = source.create_snapshot().snapshot_id
        source.files.write("state", "after")
        assert [each.snapshot_id for each in source.list_snapshots().next_items()] == [saved]
    with Sandbox.create(saved) as restored:
        assert restored.files.read("state") == "before"
    assert (Sandbox.delete_snapshot(saved), Sandbox.delete_snapshot(saved)) == (True, False)


@scenario("Fork", needs=hasattr(Sandbox, "fork"))
def fork():
    with Sandbox.create() as source:
        source.files.write("state", "shared")
        first, second = source.fork(count=2, timeout=300)
        with first, second:
            first.files.write("state", "own")
            states = [each.files.read("state") for each in (source, first, second)]
            assert states == ["shared", "own", "shared"]


@scenario("Network policy")
def network_policy():
    for options, expected in (
        ({}, [True, True]),
        ({"network": ONLY_A}, [True, False]),
        ({"allow_internet_access": False}, [False, False]),
    ):
        with Sandbox.create(**options) as sandbox:
            assert [reaches(sandbox, host) for host in ("a.test", "b.test")] == expected


@scenario("Network updates", needs=hasattr(Sandbox, "update_network"))
def network_updates():
    with Sandbox.create() as sandbox:
        sandbox.update_network(ONLY_A)
        assert (reaches(sandbox, "a.test"), reaches(sandbox, "b.test")) == (True, False)
        assert sandbox.get_info().network["allow_out"] == ["a.test"]
        sandbox.update_network({})
        assert reaches(sandbox, "b.test")


@scenario("Header rules", needs="rules" in e2b.SandboxNetworkOpts.__annotations__)
def header_rules():
    with Sandbox.create(network=authorizing("added")) as sandbox:
        assert authorization_seen_by("a.test", sandbox) == "added"
        assert authorization_seen_by("b.test", sandbox) is None


@scenario("Secrets", needs=hasattr(e2b, "Secret"))
def secrets():
    """The origin echoes the header, and the gateway masks the echo with one star for each byte."""
    e2b.Secret.create(name := unique(), "x" * 10)
    assert name in [each.name for each in e2b.Secret.list().next_items()]
    with Sandbox.create(network=authorizing(e2b.Secret.fill(name))) as sandbox:
        assert authorization_seen_by("a.test", sandbox) == "*" * 10
        assert e2b.Secret.update(name, "y" * 20).version == 2
        assert authorization_seen_by("a.test", sandbox) == "*" * 20
    assert (e2b.Secret.destroy(name), e2b.Secret.exists(name)) == (True, False)
    with raises(e2b.SecretNotFoundException):
        e2b.Secret.get_info(name)


@scenario("Metrics")
def metrics():
    with Sandbox.create() as sandbox:
        sample, info = eventually(sandbox.get_metrics)[-1], sandbox.get_info()
        assert (sample.cpu_count, sample.mem_total) == (info.cpu_count, info.memory_mb * 2**20)
        assert 0 < sample.mem_used < sample.mem_total
        assert sample.disk_used < sample.disk_total
        assert sandbox.get_metrics(end=info.started_at - timedelta(hours=1)) == []


@scenario("Volumes", needs=hasattr(e2b, "Volume"))
def volumes():
    volume = e2b.Volume.create(unique())
    volume.write_file("/a/given", BINARY, force=True)
    with Sandbox.create(volume_mounts={"/mnt/v": volume}) as sandbox:
        out(sandbox, "cp /mnt/v/a/given /mnt/v/a/copy")
    assert [each.name for each in volume.list("/a")] == ["copy", "given"]
    assert e2b.Volume.connect(volume.volume_id).read_file("/a/copy", format="bytes") == BINARY
    assert e2b.Volume.destroy(volume.volume_id)


@scenario("Template builds")
def template_builds():
    name, log = unique(), []
    with tempfile.TemporaryDirectory() as context:
        Path(context, "given").write_text(name)
        template = (
            Template(file_context_path=context)
            .from_template("base")
            .copy("given", "/home/user/given")
            .run_cmd("tr a-z A-Z < given | tee built")
            .set_start_cmd("touch /tmp/started; sleep 600", e2b.wait_for_file("/tmp/started"))
        )
        built = Template.build(template, name, memory_mb=256, on_build_logs=log.append)
    assert any(name.upper() in entry.message for entry in log)
    assert (Template.exists(name), Template.exists(unique())) == (True, False)
    Template.assign_tags(name, "stable")
    assert {each.tag for each in Template.get_tags(built.template_id)} == {"default", "stable"}
    with Sandbox.create(f"{name}:stable") as sandbox:
        assert out(sandbox, "cat built /tmp/started") == name.upper()
        assert sandbox.get_info().memory_mb == 256
    with raises(e2b.BuildException, "exit 7"):
        Template.build(Template().from_template("base").run_cmd("exit 7"), unique())


@scenario("Error classes")
def error_classes():
    with raises(e2b.AuthenticationException):
        Sandbox.create(api_key=f"e2b_{os.urandom(20).hex()}")
    with raises(e2b.SandboxException, "404"):
        Sandbox.create(unique())
    with Sandbox.create() as sandbox:
        with raises(e2b.CommandExitException) as caught:
            sandbox.commands.run("echo why >&2; exit 3")
        assert (caught[0].exit_code, caught[0].stderr) == (3, "why\n")
        for call in (sandbox.files.read, sandbox.files.get_info):
            with raises(e2b.FileNotFoundException):
                call("missing")
        with raises(e2b.InvalidArgumentException):
            sandbox.commands.run("true", cwd="/missing")
        with raises(e2b.AuthenticationException):
            sandbox.commands.run("true", user="stranger")
        cut_short = sandbox.commands.run("sleep 600", background=True, timeout=0)
    for call in (cut_short.wait, lambda: out(sandbox, "true"), lambda: sandbox.files.read("any")):
        with raises(e2b.TimeoutException):
            call()
    for call in (sandbox.get_info, sandbox.connect, sandbox.pause):
        with raises(e2b.SandboxNotFoundException):
            call()


main()
