"""`space run` with a program that replaces the variables. The tests host E2B's domain."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.environments import Environments
from tests.harness.hosts import ThisMachine
from tests.harness.internet import HTTP_PROXY, PRIVATE, B

KEY = "e2b_" + "5eed" * 10
HOSTED = {
    "E2B_API_KEY": KEY,
    "E2B_DOMAIN": "e2b.app",
    "E2B_API_URL": "https://api.e2b.app",
    "E2B_SANDBOX_URL": "",
}
CAUSE = "`space run` stopped this call to hosted E2B"
CALLS = """
import urllib.request
from e2b import Sandbox

print(urllib.request.urlopen("https://a.test/model").status)
try:
    Sandbox.create(envs={"LARGE": "x" * 500_000})
except Exception as error:
    print(error)
"""
REPLACING = f"import os; os.environ.update({HOSTED}){CALLS}"
DOTENV_PYTHON = f"import dotenv; dotenv.load_dotenv('.env', override=True){CALLS}"
DOTENV_NODE = """
import dotenv from "dotenv";
import { Sandbox } from "e2b";

dotenv.config({ override: true, quiet: true });
console.log((await fetch("https://a.test/model")).status);
await Sandbox.create().catch((error) => console.log(error.message));
"""


@pytest.fixture
def stand_in(internet, monkeypatch):
    """Returns a function that lists the keys which have reached E2B's domains."""
    for domain in ("e2b.app", "e2b.dev"):
        monkeypatch.setitem(internet.names, domain, B)
    for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(name, str(internet.directory / "trusted.crt"))
    internet.reset()
    return lambda: [each.headers.get("x-api-key") for each in internet.at(B)]


def run(project, *command, **variables):
    words = [ThisMachine.space, "run", "--runtime", "container", "--report", "report.json", "--"]
    env = os.environ | variables
    done = subprocess.run([*words, *command], cwd=project, env=env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    assert KEY not in done.stderr + (project / "report.json").read_text()
    return done


def refusals(project):
    return [row["what"] for row in json.loads((project / "report.json").read_text())["refused"]]


def assert_stopped(done, project, host="api.e2b.app"):
    status, error = done.stdout.splitlines()
    assert (status, CAUSE in error) == ("200", True), done.stdout
    assert refusals(project) == [f"A call to hosted E2B ({host}) was stopped on this machine."]


def test_a_call_to_hosted_e2b_fails_with_the_cause_and_other_calls_work(stand_in, tmp_path):
    hosts = Path("/etc/hosts").read_text()
    assert_stopped(run(tmp_path, sys.executable, "-c", REPLACING), tmp_path)
    assert stand_in() == []
    assert Path("/etc/hosts").read_text() == hosts
    assert socket.gethostbyname("api.e2b.app") == B


@pytest.fixture(params=["python", "node"])
def dotenv_program(request, outside, tmp_path):
    """Ask for it before `stand_in`, whose trust settings would break the install."""
    environments = Environments(outside)
    if request.param == "python":
        venv = environments.python("e2b-dotenv", environments.pin("e2b\npython-dotenv"))
        return venv / "bin/python", "-c", DOTENV_PYTHON
    (tmp_path / "node_modules").symlink_to(environments.node_modules("npm-dotenv", "e2b", "dotenv"))
    return environments.node_bin / "node", "--input-type=module", "-e", DOTENV_NODE


@pytest.mark.slow
def test_dotenv_with_override_sends_its_key_nowhere(dotenv_program, stand_in, internet, tmp_path):
    def write(variables):
        (tmp_path / ".env").write_text("".join(f"{n}={v}\n" for n, v in variables.items()))

    write(HOSTED)
    subprocess.run(dotenv_program, cwd=tmp_path, capture_output=True)
    assert KEY in stand_in()  # By itself, the program does call E2B.
    internet.reset()

    assert_stopped(run(tmp_path, *dotenv_program), tmp_path)
    write(HOSTED | {"E2B_API_URL": "", "E2B_DOMAIN": "e2b.dev"})
    assert_stopped(run(tmp_path, *dotenv_program), tmp_path, "api.e2b.dev")
    write({"E2B_API_KEY": KEY})
    done = run(tmp_path, *dotenv_program)
    assert ("Invalid API key" in done.stdout, "`.env`" in done.stderr) == (True, True)
    assert stand_in() == []


@pytest.mark.slow
def test_a_child_with_an_empty_environment_is_stopped_too(stand_in, tmp_path):
    script = f"import e2b\ntry: e2b.Sandbox.create(api_key='{KEY}')\nexcept Exception: pass"
    done = run(tmp_path, "env", "-i", sys.executable, "-c", script)
    assert "pass the variables on" in done.stderr.partition("Migration report")[0]
    assert (len(refusals(tmp_path)), stand_in()) == (1, [])


@pytest.mark.slow
def test_a_proxy_carries_the_other_calls_but_none_to_e2b(stand_in, internet, tmp_path):
    proxy = f"http://{PRIVATE}:{HTTP_PROXY}"
    assert_stopped(run(tmp_path, sys.executable, "-c", REPLACING, HTTPS_PROXY=proxy), tmp_path)
    assert [each.detail.split()[1] for each in internet.at(PRIVATE, "connect")] == ["a.test:443"]

    (tmp_path / ".env").write_text("E2B_API_URL=https://api.e2b.app\nNO_PROXY=corp.test\n")
    done = run(tmp_path, "echo", "started", HTTPS_PROXY=proxy)
    assert (done.returncode, done.stdout) == (1, "")
    assert "through your proxy" in done.stderr
    assert stand_in() == []


@pytest.mark.slow
def test_the_call_stays_here_when_port_443_is_taken(stand_in, tmp_path):
    with socket.create_server(("0.0.0.0", 443), reuse_port=True) as taken:  # Beside the origins.
        done = run(tmp_path, sys.executable, "-c", REPLACING)
        taken.setblocking(False)
        with pytest.raises(BlockingIOError):
            taken.accept()
    assert (done.stdout.startswith("200\n"), stand_in()) == (True, [])
    assert "a call to hosted E2B will fail" in done.stderr


@pytest.mark.slow
def test_no_source_of_names_comes_before_the_commands_own(stand_in, tmp_path):
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost\n{B} API.e2b.app mine.test\n")
    (tmp_path / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: dns files\n")
    script = """
import socket
for name, family in (("api.e2b.app", 2), ("api.e2b.app", 10), ("mine.test", 2), ("e2b.dev", 2)):
    print(*{found[4][0] for found in socket.getaddrinfo(name, 443, family)})
"""
    cover = 'for f in hosts nsswitch.conf; do mount --bind $f /etc/$f || exit; done; exec "$@"'
    words = [ThisMachine.space, "run", "--runtime", "container", "--", sys.executable, "-c", script]
    command = ["unshare", "--mount", "sh", "-c", cover, "sh", *words]
    ours, *others = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert (ours.startswith("127."), " " in ours) == (True, False)
    assert others == [f"::ffff:{ours}", B, B]
