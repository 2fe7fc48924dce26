"""`space sandboxes`, `space templates` and `space nodes`."""

import json
import os
import pty
import random
import signal
import subprocess
import sys
import termios
import uuid
from datetime import datetime

import pytest

from tests.harness import native
from tests.harness.hosts import ThisMachine
from tests.harness.ledger import NO_POOLS
from tests.harness.native import ok
from tests.harness.servers import eventually, serving

HOSTILE = "\x1b]0;title\x07\x1b[2J\nforged"


@pytest.fixture
def env(container):
    return {"PATH": os.environ["PATH"], **container.env}


@pytest.fixture
def space(env, tmp_path):
    def space(*words, status=0, input=b"", program=(ThisMachine.space,), **variables):
        command = [*program, *map(str, words)]
        done = subprocess.run(
            command, input=input, env=env | variables, cwd=tmp_path, capture_output=True
        )
        assert done.returncode == status, done.stderr
        assert b"Traceback" not in done.stderr
        return done

    return space


def test_a_sandboxs_life(space):
    def says(*words):
        return space("sandboxes", *words).stdout.decode()

    label = f"label={uuid.uuid4().hex}"
    options = ("--memory", "256MB", "--timeout", "10m", "--env", "A=b=c", "--offline")
    first = says("create", *options, "--metadata", label, "--metadata", f"k={HOSTILE}").strip()
    assert says("exec", first, "--", "printenv", "A") == "b=c\n"
    (second,) = says("fork", first).split()
    assert says("pause", first) == f"{first} is paused.\n"
    assert says("suspend", second) == f"{second} is suspended, with its files alone.\n"

    titles, *rows = says("list", "--metadata", label).splitlines()
    assert titles.split()[:3] == ["ID", "STATE", "TEMPLATE"]
    assert [row.split()[:2] for row in rows] == [[second, "suspended"], [first, "paused"]]
    assert all(row.isprintable() and "\\x1b]0" in row for row in rows)
    (listed,) = json.loads(says("list", "--metadata", label, "--state", "paused", "--json"))
    assert (listed["memory_mb"], listed["network"]["internet"]) == (256, False)
    assert listed["metadata"]["k"] == HOSTILE

    assert [each["state"] for each in json.loads(says("wake", first, second, "--json"))] == [
        "running"
    ] * 2
    partly = space("sandboxes", "kill", first, "missing", "", second, status=1)
    assert partly.stdout.decode() == f"{first} is deleted.\n{second} is deleted.\n"
    assert b"'missing' doesn't exist" in partly.stderr
    assert says("logs", first, "--follow").splitlines()[-1].endswith("  Killed.")


def test_wake_and_fork_give_the_own_timeout_and_say_when_it_ends(space, api, box):
    ok(box("POST /pause"))
    for action in ("wake", "fork"):
        done = space("sandboxes", action, box.sandbox_id)
        sandbox = ok(api.get(f"/v1/sandboxes/{done.stdout.split()[0].decode()}"))
        start, end = map(datetime.fromisoformat, (sandbox["started_at"], sandbox["ends_at"]))
        assert (end - start).total_seconds() >= sandbox["timeout"] == 900
        assert (
            done.stderr.decode() == f"space: {sandbox['id']} will be deleted at {end:%F %T} UTC.\n"
        )
    ok(api.delete(f"/v1/sandboxes/{sandbox['id']}"))


def test_exec_passes_bytes_arguments_and_status(space, box):
    noise = random.Random(2).randbytes(5_000_000)
    done = space(
        "sandboxes", "exec", "-i", box.sandbox_id, "cat; echo oh >&2; exit 7", input=noise, status=7
    )
    assert (done.stdout == noise, done.stderr) == (True, b"oh\n")
    assert (
        space("sandboxes", "exec", box.sandbox_id, "--", "echo", "-n", "$HOME; a").stdout
        == b"$HOME; a"
    )
    lines = space("sandboxes", "exec", "--json", box.sandbox_id, "echo hi").stdout.splitlines()
    assert [json.loads(line)["type"] for line in lines] == ["started", "output", "exit"]
    assert b"doesn't exist" in space("sandboxes", "exec", "missing", "true", status=125).stderr
    for words in (("exec", box.sandbox_id, "true"), ("shell", box.sandbox_id)):
        assert b"E2B_API_KEY" in space("sandboxes", *words, status=125, E2B_API_KEY="").stderr


def test_exec_passes_an_interrupt_on(env, box):
    """The script's shell acts on it only once its child has ended."""
    script = "trap 'exit 9' INT; sh -c 'echo ready; exec sleep 9999'; exit 1"
    command = [ThisMachine.space, "sandboxes", "exec", box.sandbox_id, script]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 9


def test_exec_leaves_no_child_behind_at_a_timeout_or_when_its_reader_goes(space, env, box):
    late = space(
        "sandboxes", "exec", "--timeout", "1s", box.sandbox_id, "sleep 9999; :", status=137
    )
    assert b"timeout" in late.stderr
    command = [ThisMachine.space, "sandboxes", "exec", box.sandbox_id, "sleep 9999 & yes; :"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"y\n"
    eventually(lambda: box.run("pgrep -cx 'sleep|yes' || true") == "0\n")


@pytest.mark.slow
def test_exec_does_not_succeed_with_a_hole_in_its_output(internet):
    with serving(ThisMachine(), "container", *NO_POOLS) as server, native.box(server.api) as box:
        script = "echo ready; until test -e go; do echo waiting; sleep 0.2; done"
        command = [ThisMachine.space, "sandboxes", "exec", "--json", box.sandbox_id, script]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=server.env, **pipes) as process:
            assert any(b"ready" in line for line in process.stdout)
            process.send_signal(signal.SIGSTOP)  # So that a slow restart does not use up its tries.
            try:
                server.stop("KILL")
                server.start()
            finally:
                process.send_signal(signal.SIGCONT)
            assert any(b'"missed"' in line for line in process.stdout)
            box.run("touch go")
            assert b"may be missing. The command's status was 0" in process.communicate()[1]
        assert process.returncode == 125


def test_a_shell_has_the_terminals_size_and_gives_it_back(env, box):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (31, 97))
    before, seen = termios.tcgetattr(theirs), b""
    command = [ThisMachine.space, "sandboxes", "shell", box.sandbox_id]
    with subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs) as process:
        while b"$ " not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, b"stty size; exit 5\r")
        while b"31 97" not in seen:
            seen += os.read(ours, 4096)
        assert process.wait() == 5
    assert termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)


def test_cp_there_and_back(space, box, tmp_path):
    (tree := tmp_path / "tree/inner").mkdir(parents=True)
    (tree / "empty").mkdir()
    (tree / "a b?").write_bytes(bytes(range(256)))
    (tree / "run").write_text("#!/bin/sh\necho ran")
    (tree / "run").chmod(0o755)
    space("sandboxes", "cp", "tree", f"{box.sandbox_id}:")
    assert box.run("tree/inner/run; ln -s /etc/passwd tree/link") == "ran\n"

    fetched = space("sandboxes", "cp", f"{box.sandbox_id}:tree", "back")
    assert b"left out /home/user/tree/link" in fetched.stderr
    assert subprocess.run(["diff", "-r", "tree", "back"], cwd=tmp_path).returncode == 0
    assert (tmp_path / "back/inner/run").stat().st_mode & 0o100

    space("sandboxes", "cp", "-", f"{box.sandbox_id}:piped", input=b"\xff")
    assert space("sandboxes", "cp", f"{box.sandbox_id}:piped", "-").stdout == b"\xff"
    space("sandboxes", "cp", f"{box.sandbox_id}:missing", "back/inner/run", status=1)
    assert (tmp_path / "back/inner/run").read_text().endswith("ran")


def test_cp_stays_inside_its_target_and_keeps_a_file_private(space, box, tmp_path):
    (tmp_path / "tree/inner").mkdir(parents=True)
    (private := tmp_path / "tree/note").write_text("text")
    space("sandboxes", "cp", "tree/inner/..", f"{box.sandbox_id}:there/")
    assert box.run("ls; ls there") == "there\ninner\nnote\n"
    space("sandboxes", "cp", f"{box.sandbox_id}:", ".")
    assert (tmp_path / box.sandbox_id / "there/note").read_text() == "text"

    private.chmod(0o600)
    box.run("echo new > there/note")
    space("sandboxes", "cp", f"{box.sandbox_id}:there/note", "tree")
    assert (private.read_text(), private.stat().st_mode & 0o777) == ("new\n", 0o600)

    tmp_path.joinpath(*"d" * 101).mkdir(parents=True)
    assert b"100 levels" in space("sandboxes", "cp", "d", f"{box.sandbox_id}:", status=1).stderr


def test_a_key_for_this_machine_goes_through_no_proxy(space):
    assert space("sandboxes", "list", HTTP_PROXY="http://127.0.0.1:9").stdout.startswith(b"ID ")


def test_templates(space, api):
    name = f"t-{uuid.uuid4().hex[:8]}"
    ok(
        api.post(
            f"/v1/templates/{name}/builds", json={"run": [r"printf 'ma\de\033[2J\n' | tee /made"]}
        )
    )
    log = space("templates", "logs", name, "--follow").stdout.decode()
    assert "\\x1b[2J" in log
    assert "\x1b" not in log
    rows = [line.split() for line in space("templates", "list").stdout.decode().splitlines()]
    assert [name, "this", "team", "ready"] in [row[:4] for row in rows]
    assert rows[-1] == ["base", "every", "team", "ready"]

    sandbox = space("sandboxes", "create", name).stdout.decode().strip()
    assert space("sandboxes", "exec", sandbox, "cat /made").stdout.startswith(b"ma")
    space("sandboxes", "kill", sandbox)
    ok(api.post(f"/v1/templates/{name}/builds", json={"run": ["exit 3"]}))
    assert b"was not built" in space("templates", "logs", name, "-f", status=1).stderr
    space("templates", "delete", name)
    assert api.get(f"/v1/templates/{name}").status_code == 404


def test_on_the_servers_machine_root_needs_no_key(space, container, box):
    local = {"E2B_API_KEY": "", "E2B_API_URL": "", "SPACE_DATA_DIR": container.data_dir}
    assert box.sandbox_id.encode() in space("sandboxes", "list", **local).stdout
    container.space("keys", "create", "--team", "idle")
    assert space("sandboxes", "list", "--team", "idle", "--json", **local).stdout == b"[]\n"
    eventually(lambda: b"base=" in space("nodes", **local).stdout, seconds=120)


@pytest.mark.parametrize("words", [("nodes",), ("sandboxes", "list")], ids=" ".join)
def test_only_a_flag_overrides_the_url_in_the_environment(space, container, words):
    variables = {"E2B_API_URL": "http://127.0.0.1:9", "SPACE_DATA_DIR": container.data_dir}
    assert b"does not answer" in space(*words, status=1, **variables).stderr
    space(*words, "--data-dir", container.data_dir, **variables)


def test_elsewhere_than_linux_they_need_none_of_the_server(space, container):
    program = (
        "import sys, httpx, msgspec, typer, zoneinfo, rich.progress; sys.platform = 'darwin'\n"
        "sys.modules.update(dict.fromkeys(['core.host.linux', 'core.host.programs']))\n"
        "sys.modules.update(dict.fromkeys(['core.storage', 'uvloop', 'sqlalchemy']))\n"
        "from space.cli import main; main()"
    )
    mac = {"program": (sys.executable, "-c", program)}
    assert space("sandboxes", "list", **mac).stdout.startswith(b"ID ")
    assert b"base" in space("templates", "list", **mac).stdout
    assert b"operator's key" in space("nodes", status=1, **mac).stderr
    key = container.space("keys", "operator")
    (node,) = json.loads(space("nodes", "--json", SPACE_OPERATOR_KEY=key, **mac).stdout)
    assert node["phase"] == "ready"


def test_ids_are_completed(space, box):
    words = f"space sandboxes kill {box.sandbox_id[:8]}"
    done = space(_SPACE_COMPLETE="complete_bash", COMP_WORDS=words, COMP_CWORD="3")
    assert done.stdout.split() == [box.sandbox_id.encode()]


@pytest.mark.parametrize(
    ("words", "variables", "advice"),
    [
        (("list", "--url", "localhost:7700"), {}, b"like https://"),
        (("list", "--url", "http://localhost:port"), {}, b"like https://"),
        (("list", "--url", "http://a..test"), {}, b"like https://"),
        (("list", "--url", "http://127.0.0.1:9"), {}, b"does not answer"),
        (("list",), {"E2B_API_KEY": ""}, b"E2B_API_KEY"),
        (("list",), {"E2B_API_KEY": "e2b_wrong"}, b"Invalid API key"),
        (("list", "--team", "default"), {}, b"operator's key"),
        (("create", "--timeout", "soon"), {}, b"such as 90s"),
        (("create", "--env", "A"), {}, b"KEY=VALUE"),
        (("kill", ""), {}, b"cannot be empty"),
        (("cp", "a", "b"), {}, b"ID:PATH"),
    ],
    ids=range(11),
)
def test_bad_input_gets_advice(space, words, variables, advice):
    assert advice in space("sandboxes", *words, status=1, **variables).stderr


def test_volumes_from_creation_to_a_read_only_clone(space):
    def run_with(volume, script, status=0):
        sandbox_id = space("sandboxes", "create", "--volume", volume).stdout.decode().strip()
        done = space("sandboxes", "exec", sandbox_id, "--", script, status=status)
        space("sandboxes", "kill", sandbox_id)
        return done.stdout + done.stderr

    name = uuid.uuid4().hex
    assert b"100 MiB" in space("volumes", "create", name, "--size", "100MiB").stdout
    run_with(f"{name}:/v", "echo kept > /v/file")
    space("volumes", "snapshot", name, f"{name}-then")
    space("volumes", "clone", f"{name}-then", f"{name}-again")
    space("volumes", "delete", name)
    rows = [row.split()[:4] for row in space("volumes", "list").stdout.decode().splitlines()]
    assert [row[1:] for row in rows if row[0].startswith(name)] == [
        ["volume", "0", "100"],
        ["snapshot", "0", "100"],
    ]
    said = run_with(f"{name}-again:/v:ro", "cat /v/file; rm /v/file", status=1)
    assert said.startswith(b"kept\n")
    assert b"Read-only" in said
    assert b"NAME:PATH" in space("sandboxes", "create", "--volume", name, status=1).stderr
    assert b"letters, digits" in space("volumes", "create", "a b", status=1).stderr
