"""Scenarios for E2B's command line. The Python SDK sets the scene and checks the effect."""

import contextlib
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import termios
from pathlib import Path

from e2b import Sandbox, SandboxState, Template
from runner import eventually, main, scenario, unique

DOCKERFILE = "FROM e2bdev/base\nCOPY given /given\nRUN tr a-z A-Z < /given > /built\n"


def e2b(*words, status=0, stdin=b""):
    done = subprocess.run(["e2b", *words], input=stdin, capture_output=True)
    assert done.returncode == status, done
    return (done.stdout + done.stderr).decode().strip()


def as_json(*words):
    return json.loads(e2b(*words, "--format", "json"))


def as_json_lines(*words):
    return [json.loads(line) for line in e2b(*words, "--format", "json").splitlines() if line]


def on_a_terminal(*words, typed):
    """Types once the sandbox's shell has shown its prompt. Returns all that appeared."""
    keyboard, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (40, 100))
    screen = b""
    with subprocess.Popen(["e2b", *words], stdin=terminal, stdout=terminal) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # How a terminal reports its end.
            while not re.search(rb"@sandbox.*\$ ", screen):
                screen += os.read(keyboard, 4096)
            os.write(keyboard, typed.encode())
            while data := os.read(keyboard, 4096):
                screen += data
    assert process.returncode == 0, screen
    return screen.decode()


def project(dockerfile):
    directory = Path(tempfile.mkdtemp(dir="."))
    (directory / dockerfile).write_text(DOCKERFILE)
    (directory / "given").write_text("text")
    return directory


def check_built(name):
    with Sandbox.create(name) as sandbox:
        assert (sandbox.files.read("/built"), sandbox.get_info().memory_mb) == ("TEXT", 256)


def new_template():
    return Template.build(Template().from_template("base"), unique())


@scenario("sandbox create")
def sandbox_create():
    options = ("--timeout", "600", "--lifecycle.ontimeout", "pause", "--lifecycle.autoresume")
    with Sandbox.connect(e2b("sandbox", "create", "--detach", *options)) as sandbox:
        lifecycle = sandbox.get_info().lifecycle
        assert (lifecycle["on_timeout"], lifecycle["auto_resume"]) == ("pause", True)
    screen = on_a_terminal("sandbox", "create", typed="echo in $E2B_SANDBOX_ID; exit\r")
    made = re.search(r"in (i[a-z0-9]{20})", screen)[1]
    eventually(lambda: made not in e2b("sandbox", "list"))


@scenario("sandbox list")
def sandbox_list():
    metadata = {"group": unique()}
    with Sandbox.create(metadata=metadata) as running, Sandbox.create(metadata=metadata) as paused:
        paused.pause()
        mine = ("sandbox", "list", "--metadata", f"group={metadata['group']}")
        assert [each["sandboxId"] for each in as_json(*mine)] == [running.sandbox_id]
        table = e2b(*mine, "--state", "running,paused", "--template", "base", "--order", "asc")
        assert re.findall(r"\bi[a-z0-9]{20}\b", table) == [running.sandbox_id, paused.sandbox_id]


@scenario("sandbox info")
def sandbox_info():
    with Sandbox.create(metadata={"colour": "red"}) as sandbox:
        info = as_json("sandbox", "info", sandbox.sandbox_id)
        assert (info["state"], info["metadata"]) == ("running", {"colour": "red"})
        assert "red" in e2b("sandbox", "info", sandbox.sandbox_id)
    assert "wasn't found" in e2b("sandbox", "info", sandbox.sandbox_id, status=1)


@scenario("sandbox exec")
def sandbox_exec():
    with Sandbox.create() as sandbox:
        run, there = ("sandbox", "exec"), sandbox.sandbox_id
        options = ("--user", "root", "--cwd", "/tmp", "--env", "A=set")
        assert e2b(*run, *options, there, "echo $A $PWD $(whoami)") == "set /tmp root"
        assert "why" in e2b(*run, there, "echo why >&2; exit 3", status=3)
        piped = os.urandom(2**20)
        assert hashlib.sha256(piped).hexdigest() in e2b(*run, there, "sha256sum", stdin=piped)
        # The command stops reading, and ends, while the rest is still on its way.
        assert e2b(*run, there, "head -n 1; sleep 1", stdin=b"line\n" * 2**18).startswith("line")
        assert e2b(*run, there, "exec head -n 1", stdin=b"line\n" * 2**18).startswith("line")
        pid = int(e2b(*run, "--background", there, "sleep 600"))
        assert [each.pid for each in sandbox.commands.list()] == [pid]


@scenario("sandbox connect")
def sandbox_connect():
    with Sandbox.create() as sandbox:
        words = ("sandbox", "connect", "--env", "A=set", sandbox.sandbox_id)
        assert "set 40 100" in on_a_terminal(*words, typed="echo $A $(stty size); exit\r")
        assert sandbox.is_running()


@scenario("sandbox logs")
def sandbox_logs():
    with Sandbox.create() as sandbox:
        before = as_json_lines("sandbox", "logs", sandbox.sandbox_id)
        sandbox.pause()
        after = as_json_lines("sandbox", "logs", sandbox.sandbox_id)
        assert 0 < len(before) < len(after)
        assert after[: len(before)] == before
        followed = e2b("sandbox", "logs", "--follow", sandbox.sandbox_id)
        assert before[0]["message"] in followed


@scenario("sandbox metrics")
def sandbox_metrics():
    with Sandbox.create() as sandbox:
        first = eventually(sandbox.get_metrics)[0]
        shown = as_json_lines("sandbox", "metrics", sandbox.sandbox_id)[0]
        assert (shown["memUsed"], shown["diskTotal"]) == (first.mem_used, first.disk_total)
        assert f"/ {first.mem_total // 2**20}" in e2b("sandbox", "metrics", sandbox.sandbox_id)


@scenario("sandbox pause")
def sandbox_pause():
    with Sandbox.create() as sandbox:
        assert "has been paused" in e2b("sandbox", "pause", sandbox.sandbox_id)
        assert sandbox.get_info().state == SandboxState.PAUSED
        assert "already paused" in e2b("sandbox", "pause", sandbox.sandbox_id)
    assert "wasn't found" in e2b("sandbox", "pause", sandbox.sandbox_id, status=1)


@scenario("sandbox resume")
def sandbox_resume():
    with Sandbox.create() as sandbox:
        sandbox.pause()
        e2b("sandbox", "resume", sandbox.sandbox_id)
        assert sandbox.is_running()
    assert "wasn't found" in e2b("sandbox", "resume", sandbox.sandbox_id, status=1)


@scenario("sandbox snapshot")
def sandbox_snapshot():
    snapshot, name = ("sandbox", "snapshot"), unique()
    with Sandbox.create() as source:
        source.files.write("state", "kept")
        e2b(*snapshot, "create", "--name", name, source.sandbox_id)
        (saved,) = as_json(*snapshot, "list", source.sandbox_id)
    with Sandbox.create(name) as restored:
        assert restored.files.read("state") == "kept"
    assert name in e2b(*snapshot, "list", "--name", name)
    assert "has been deleted" in e2b(*snapshot, "delete", saved["snapshotId"])
    assert not Template.exists(name)


@scenario("sandbox kill")
def sandbox_kill():
    group = unique()
    sandboxes = [Sandbox.create(metadata={"group": each}) for each in (group, group, "other")]
    e2b("sandbox", "kill", "--all", "--metadata", f"group={group}")
    assert [each.is_running() for each in sandboxes] == [False, False, True]
    e2b("sandbox", "kill", sandboxes[-1].sandbox_id)
    assert not sandboxes[-1].is_running()


@scenario("template create")
def template_create():
    name, directory = unique(), project("Dockerfile")
    e2b("template", "create", name, "--path", directory, "--memory-mb", "256")
    check_built(name)
    (directory / "Dockerfile").write_text(f"{DOCKERFILE}RUN exit 7\n")
    assert "status 7" in e2b("template", "create", name, "--path", directory, status=1)


@scenario("template list")
def template_list():
    built = new_template()
    listed = {each["templateID"]: each for each in as_json("template", "list")}
    assert listed[built.template_id]["aliases"] == [built.name]
    assert re.search(rf"Private\W+{built.template_id}\W+{built.name}", e2b("template", "list"))


@scenario("template publish")
def template_publish():
    built = new_template()
    assert f"/{built.name}" in e2b("template", "publish", "--yes", built.name)
    assert Template.get_info(built.template_id).public
    e2b("template", "unpublish", "--yes", built.template_id)
    assert not Template.get_info(built.template_id).public


@scenario("template delete")
def template_delete():
    built = new_template()
    e2b("template", "delete", "--yes", built.name)
    assert not Template.exists(built.name)
    assert "not found" in e2b("template", "delete", "--yes", built.name, status=1)


@scenario("template migrate")
def template_migrate():
    """The command itself calls no server, but the script that it writes does."""
    name, directory = unique(), project("e2b.Dockerfile")
    (directory / "e2b.toml").write_text(
        f'template_id = "{name}"\ndockerfile = "e2b.Dockerfile"\nmemory_mb = 256\n'
    )
    e2b("template", "migrate", "--language", "python-sync", "--path", directory)
    subprocess.run([sys.executable, "build_prod.py"], cwd=directory, check=True)
    check_built(name)


main()
