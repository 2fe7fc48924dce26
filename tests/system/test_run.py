"""`space run`, as a team tries its own program."""

import json
import os
import pwd
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from core.host import linux
from core.storage.data_dir import DataDir
from tests.harness import runs
from tests.harness.hosts import ThisMachine
from tests.harness.internet import PRIVATE
from tests.harness.servers import eventually

PROGRAM = f"""
import contextlib, os, sys
import httpx
from e2b import Sandbox, Template, Volume

sandbox = Sandbox.create(envs={{"TOKEN": "hush-1"}})
print(sandbox.commands.run("echo hello; : hush-2").stdout, end="")
sandbox.files.write("a", "hush-3")
sandbox.create_snapshot()
sandbox.commands.run("python -m http.server 8000", background=True)
sandbox.commands.run("curl --retry 99 --retry-connrefused --retry-delay 1 localhost:8000")
host = sandbox.get_host(8000)
url = os.environ["E2B_API_URL"].replace("http:", "https:")
named = {{"headers": {{"Host": host}}, "extensions": {{"sni_hostname": host.partition(":")[0]}}}}
print(httpx.Client().get(url + "/a", **named).status_code)

for call in (
    lambda: sandbox.files.read("missing"),
    lambda: sandbox.commands.run("sudo systemctl start nginx"),
    lambda: sandbox.commands.run("curl -fm 9 http://{PRIVATE}"),
    lambda: Sandbox.create("ours\\x1b[2J"),
    lambda: Sandbox.create("desktop"),
    lambda: Sandbox.create("base", mcp={{"exa": {{"apiKey": "hush-4"}}}}),
    lambda: Volume.create("data"),
    lambda: Template.build(
        Template().from_template("base").run_cmd("echo warning: hush-5; false hush-6"), "broken"
    ),
):
    with contextlib.suppress(Exception):
        call()
sys.exit(7)
"""
WAITS = "from e2b import Sandbox; import time; Sandbox.create(); print(flush=True); time.sleep(99)"
UNCACHED = ("--disk", "9GiB")  # The cache has public templates only for the usual disk.
NOBODY = pwd.getpwnam("nobody")
SUDO = {"SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid), "SUDO_USER": "nobody"}


def command_line(*words):
    return [ThisMachine.space, "run", "--runtime", "container", *map(str, words)]


def run(*words, **variables):
    env = os.environ | variables
    done = subprocess.run(command_line(*words), env=env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def temporary_directories():
    """Those that this process can see mounted, so not those of other runs of the tests."""
    return [p.parent for p in linux.mount_points() if p.parent.name.startswith("space-run-")]


def assert_gone(directory):
    data = DataDir(directory)
    assert not directory.exists()
    assert not data.cgroup.children()
    assert not data.client_ca_bundle.exists()


def test_a_program_gets_a_server_and_its_owners_get_a_report(internet, tmp_path):
    done = run(*UNCACHED, "--report", tmp_path / "report.json", "--", sys.executable, "-c", PROGRAM)
    assert (done.returncode, done.stdout) == (7, "hello\n200\n")

    report = json.loads(text := (tmp_path / "report.json").read_text())
    assert (report["runtime"], report["exit_status"]) == ("container", 7)
    assert [client.partition("/")[0] for client in report["clients"]] == ["e2b-python-sdk"]
    assert report["features"].keys() == {
        *("sandboxes", "commands", "files", "snapshots", "ports", "MCP", "volumes", "templates")
    }
    assert {"base", "desktop"} <= report["templates"].keys()
    for title, expected in {
        "refused": [
            ("'ours", "--keep"),
            ("'desktop' could not be built", "public-templates.md"),
            ("A build failed: step 1: exit status 1", "templates.md"),
            (PRIVATE, "--egress-private-allow"),
        ],
        "different": [("Python 3.13", "template"), ("no processes", "KVM"), ("systemd", "KVM")],
    }.items():
        assert len(report[title]) == len(expected), report[title]
        for what, remedy in expected:
            (row,) = (row for row in report[title] if what in row["what"])
            assert remedy in row["remedy"], row
            assert row["remedy"] in done.stderr
    assert "hush" not in text + done.stderr
    assert "\x1b" not in done.stderr


@pytest.fixture
def home():
    """A directory of `nobody`, who cannot enter pytest's."""
    with tempfile.TemporaryDirectory() as directory:
        os.chown(directory, NOBODY.pw_uid, NOBODY.pw_gid)
        yield Path(directory)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["report.json", "report.html"])
def test_under_sudo_a_report_is_not_written_through_a_link_to_roots_files(
    container, home, tmp_path, name
):
    (home / name).symlink_to(target := tmp_path / "roots")
    if name == "report.json":
        done = run("--report", home / name, "true", **SUDO)
        status, printed = done.returncode, done.stderr
    else:
        words = ("--url", container.url, "-k", "output arrives in the result", "-o", home)
        status, printed = runs.run(home, *words, key=container.env["E2B_API_KEY"], variables=SUDO)
        assert (home / "junit.xml").stat().st_uid == NOBODY.pw_uid
    assert (status != 0, "Permission denied" in printed, target.exists()) == (True, True, False)


@pytest.mark.slow
def test_the_command_keeps_its_umask_and_nohup_and_its_status_outlasts_a_closed_pipe(tmp_path):
    report, facts = tmp_path / "report.json", tmp_path / "facts"
    script = f"(umask; grep SigIgn /proc/self/status) > {facts}; exit 7"
    command = shlex.join(
        command_line("--log-level", "error", "--report", report, "sh", "-c", script)
    )
    unread, stderr = os.pipe()
    os.close(unread)
    status = subprocess.call(["sh", "-c", f"umask 077; trap '' HUP; exec {command}"], stderr=stderr)
    os.close(stderr)
    umask, _, ignored = facts.read_text().split()
    assert (umask, int(ignored, 16) & 1) == ("0077", 1)
    assert status == json.loads(report.read_text())["exit_status"] == 7


@pytest.mark.slow
def test_under_sudo_the_command_is_the_invoking_users(home):
    nobody, report = NOBODY, home / "report.json"
    stale = {"E2B_DEBUG": "true", "E2B_API_KEY": "e2b_0", "http_proxy": "http://127.0.0.1:9"}
    script = """set -e; id -u; id -G; echo $USER $HOME $MINE ${E2B_DEBUG-unset} ${SUDO_USER-unset}
        test -r "$SSL_CERT_FILE"; curl -fsH "X-API-Key: $E2B_API_KEY" $E2B_API_URL/sandboxes"""
    done = run("--report", report, "sh", "-c", script, MINE="kept", **SUDO, **stale)
    assert done.stdout.split() == [
        *(str(nobody.pw_uid), str(nobody.pw_gid), "nobody", nobody.pw_dir),
        *("kept", "unset", "unset", "[]"),
    ]
    assert (done.returncode, report.stat().st_uid) == (0, nobody.pw_uid)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_however_it_is_stopped(number):
    command = command_line("--", sys.executable, "-c", WAITS)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # A background job ignores SIGINT, and so would this one.
    heeding = ["env", "--default-signal=INT"]
    with subprocess.Popen([*heeding, *command], **pipes, start_new_session=True) as process:
        assert process.stdout.readline() == b"\n"
        (directory,) = temporary_directories()
        if number == signal.SIGKILL:
            os.killpg(process.pid, number)
            eventually(lambda: not directory.exists(), seconds=120)
        else:
            process.send_signal(number)
            assert process.wait() == 128 + number
    assert_gone(directory)


@pytest.mark.slow
def test_a_kept_directory_has_the_templates_but_not_the_sandboxes(tmp_path):
    kept, imports = tmp_path / "kept", "from e2b import Sandbox, Template"
    build = "Template.build(Template().from_template('base').run_cmd('echo hi > a'), 'ours')"
    use = "print(Sandbox.list().next_items(), Sandbox.create('ours').files.read('a'))"
    try:
        run("--keep", kept, sys.executable, "-c", f"{imports}; {build}; Sandbox.create('ours')")
        assert not [point for point in linux.mount_points() if kept in point.parents]
        assert run("--keep", kept, sys.executable, "-c", f"{imports}; {use}").stdout == "[] hi\n\n"
    finally:
        ThisMachine().sh(f"{ThisMachine.space} destroy --yes --data-dir {kept}")


@pytest.mark.slow
def test_a_directory_that_is_in_use_is_left_alone(container, create):
    sandbox = create(container)
    done = run("--keep", container.data_dir, "true")
    assert (done.returncode, "A server is running" in done.stderr) == (1, True)
    done = run("no-such-program", SPACE_DATA_DIR=container.data_dir)
    assert (done.returncode, "Cannot run 'no-such-program'" in done.stderr) == (127, True)
    assert "made no call to this server" in done.stderr
    assert Path(container.data_dir, "store").is_dir()
    assert sandbox.commands.run("echo alive").stdout == "alive\n"


@pytest.mark.slow
def test_the_command_does_not_run_if_the_interpreter_cannot_be_built():
    done = run(*UNCACHED, "--interpreter", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (1, "")
    assert "code-interpreter-v1 was not built: " in done.stderr
