"""`space conformance` against real servers: results, reports, and what it leaves behind."""

import contextlib
import html
import json
import os
import pty
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from conformance.runner import session
from conformance.runner.errors import CannotRun
from conformance.runner.report import load
from conformance.runner.selection import Selection
from conformance.runner.target import Target
from conformance.runner.terminal import Terminal
from conformance.runner.text import MESSAGE_LIMIT
from tests.harness import runs
from tests.harness.environments import Environments
from tests.harness.faulty_proxy import Fault, Proxy
from tests.harness.hosts import ThisMachine
from tests.harness.servers import eventually, serving

ONE_CASE = ("--feature", "commands", "--match", "output arrives in the result")


@pytest.fixture
def key(container):
    """Of a team of this test's own, so that all it owns is the run's."""
    return container.space("keys", "create", "--team", f"runner-{os.urandom(4).hex()}")


def sandboxes_of(server, key):
    return server.api.get("/v2/sandboxes", headers={"X-API-Key": key}).raise_for_status().json()


def report_in(directory):
    return load(directory / "conformance-report/report.json")


def run_module(server, directory, source, **selection):
    (directory / "test_sample.py").write_text(textwrap.dedent(source))
    target = Target.from_variables(server.env)
    return session.run(target, Selection(**selection), Terminal(), suite=directory)


def test_a_run_writes_three_reports_whatever_the_users_setup(container, key, tmp_path):
    for name in ("conftest.py", "pytest.py", "their_plugin.py"):
        (tmp_path / name).write_text("raise SystemExit('The user has changed the run.')")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -k nothing\n")
    theirs = {"PYTEST_ADDOPTS": "--collect-only", "PYTEST_PLUGINS": "their_plugin"}
    theirs |= {"E2B_SANDBOX_URL": "http://127.0.0.1:1", "E2B_DEBUG": "true"}
    theirs |= {"http_proxy": "http://127.0.0.1:1"}
    url = f"127.0.0.1:{container.port}/"

    status, printed = runs.run(
        tmp_path, "--url", url, *ONE_CASE, "-o", "a/b", key=key, variables=theirs
    )

    assert status == 0
    assert "[1/1] passed  commands/output_arrives_in_the_result_and_in_callbacks" in printed
    assert re.search(r"^commands +1 +0 +0", printed, re.MULTILINE)
    written = {path.name: path.read_text() for path in (tmp_path / "a/b").iterdir()}
    assert written.keys() == {"report.json", "junit.xml", "report.html"}
    assert key not in printed + "".join(written.values())
    report = json.loads(written["report.json"])
    assert (report["format_version"], report["server_url"]) == (1, container.url)
    assert report["features"]["commands"].startswith("Running commands")
    assert [each["name"] for each in report["cases"][0]["variants"]] == ["sync", "async"]
    assert ElementTree.fromstring(written["junit.xml"]).get("tests") == "2"
    assert sandboxes_of(container, key) == []


@pytest.mark.slow
def test_an_installed_plugin_and_optimisation_change_nothing(container, tmp_path, monkeypatch):
    (about := tmp_path / "theirs-1.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[pytest11]\ntheirs = theirs\n")
    (tmp_path / "theirs.py").write_text("raise SystemExit('The user has changed the run.')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    assert run_module(container, tmp_path, "def test_it(): assert __debug__").succeeded


@pytest.mark.slow
def test_a_temporary_server_is_tested_and_removed(tmp_path):
    with runs.start(tmp_path, "--runtime", "container", *ONE_CASE) as process:
        url = next(line for line in process.stdout if line.startswith("Testing ")).split()[1]
        data = data_directory_of(process)
        assert "1 of 1 passed" in process.stdout.read()
    assert process.returncode == 0
    assert url == f"{report_in(tmp_path).server_url}:"
    assert not data.exists()


def data_directory_of(process):
    """The temporary server is a child that holds files open in it."""
    script = f"for pid in $(pgrep -P {process.pid}); do readlink /proc/$pid/fd/*; done; true"
    return Path(re.search(r"/var/tmp/space-run-[^/\s]+", ThisMachine().sh(script))[0])


@pytest.mark.slow
def test_sandboxes_may_be_routed_by_host_name(internet, tmp_path, monkeypatch):
    monkeypatch.setitem(internet.names, "localhost", "127.0.0.1")
    with serving(ThisMachine(), "container", "--tls", "local") as server:
        bundle = server.host.sh(f"{server.space('env')}\necho $SSL_CERT_FILE")
        key, trust = server.env["E2B_API_KEY"], {"SSL_CERT_FILE": bundle}
        # The API's own address serves no sandbox, so the runner has to find the other way.
        no_sandboxes = Fault(r"\w+ /(files|process\.|filesystem\.).*", reply=not_found)
        with Proxy(server.url, no_sandboxes) as api:
            cases = ("--essential", "--feature", "file_access")
            status, _ = runs.run(tmp_path, "--url", api.url, *cases, key=key, variables=trust)
    assert status == 0


def not_found(reply):
    reply.status, reply.body = 404, b"No such route."


@pytest.mark.slow
def test_a_terminal_gets_a_live_bar(container, key, tmp_path):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [ThisMachine.space, "conformance", "--url", container.url, *ONE_CASE, "-o", tmp_path],
        env={"E2B_API_KEY": key, "TERM": "xterm", "LANG": "C.UTF-8"},
        stdout=theirs,
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while chunk := screen.read(65536):
            shown += chunk
    assert process.wait() == 0
    assert "━" in shown.decode()
    assert b"[1/1]" not in shown


@pytest.mark.slow
def test_elsewhere_than_linux_it_needs_no_root_and_none_of_the_server(container, key, tmp_path):
    program = """
        import ctypes, os, sys, typer, rich.progress, httpx, e2b, jinja2
        sys.platform = "darwin"
        sys.modules.update(dict.fromkeys(["core", "uvloop", "space.server"]))
        from space.cli import main
        main()
    """
    unprivileged = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    options = {
        "key": key,
        "program": (*unprivileged, sys.executable, "-c", textwrap.dedent(program)),
    }
    assert runs.run(tmp_path, "--url", container.url, *ONE_CASE, **options)[0] == 0
    assert runs.run(tmp_path, **options) == (
        2,
        "space: A temporary server needs Linux. Name a running one with --url.\n",
    )


SAMPLE = '''
    """The first line.

    Not the rest."""
    import pytest

    @pytest.fixture
    def bad_setup():
        raise OSError("no room")

    @pytest.fixture
    def bad_teardown():
        yield
        raise OSError("still there")

    @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.essential)])
    def test_good(n): assert n

    @pytest.mark.parametrize("n", [1, 2])
    def test_one_variant_fails(n): assert n == 1

    @pytest.mark.parametrize("n", [1, 2])
    def test_one_variant_skips(n): assert n == 1 or pytest.skip("No template.")

    def test_setup(bad_setup): assert True
    def test_teardown(bad_teardown): assert True
    def test_skip_then_teardown(bad_teardown): pytest.skip("No template.")

    @pytest.mark.xfail
    def test_expected(): assert 0

    @pytest.mark.extension
    def test_ours(): assert 0

    @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.extension)])
    def test_partly_ours(n): assert n == 1
'''


def test_what_counts_as_passed(container, tmp_path):
    report = run_module(container, tmp_path, SAMPLE)
    assert report.features == {"sample": "The first line."}
    assert [(c.name, c.extension, c.outcome, c.reason) for c in report.cases] == [
        ("good", False, "passed", ""),
        ("one_variant_fails", False, "failed", "assert 2 == 1"),
        ("one_variant_skips", False, "not_run", "No template."),
        ("setup", False, "failed", "In setup: OSError: no room"),
        ("teardown", False, "failed", "In teardown: OSError: still there"),
        ("skip_then_teardown", False, "failed", "In teardown: OSError: still there"),
        ("expected", False, "failed", "assert 0"),
        ("ours", True, "failed", "assert 0"),
        ("partly_ours", False, "passed", ""),
        ("partly_ours_(extension)", True, "failed", "assert 2 == 1"),
    ]
    assert [each.outcome for each in report.cases[1].variants] == ["passed", "failed"]
    assert report.stopped is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("selection", "chosen"),
    [
        ({"essential": True}, [("good", 2)]),
        ({"pattern": "OURS", "extensions": False}, [("partly_ours", 1)]),
    ],
)
def test_a_case_is_chosen_with_all_its_variants(container, tmp_path, selection, chosen):
    report = run_module(container, tmp_path, SAMPLE, **selection)
    assert [(case.name, len(case.variants)) for case in report.cases] == chosen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "advice"),
    [("import no_such_module", "test_sample.py did not load"), ("", "The selection is empty")],
)
def test_no_cases_make_no_report(container, tmp_path, source, advice):
    with pytest.raises(CannotRun, match=advice):
        run_module(container, tmp_path, source)


@pytest.mark.slow
def test_a_crash_of_pytest_fails_its_case_and_runs_no_other(container, tmp_path):
    source = (
        "import os\ndef test_a(): assert os\ndef test_b(): os._exit(0)\ndef test_c(): assert os"
    )
    report = run_module(container, tmp_path, source)
    assert [case.outcome for case in report.cases] == ["passed", "failed", "not_run"]
    assert report.cases[2].reason == "pytest ended with status 0"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_interrupt_breaks_into_a_case_that_hangs(container, create, tmp_path, kind):
    bystander = create(container)
    its_command = bystander.commands.run("exec sleep 9999", background=True, timeout=0)
    source = f"""
        import asyncio, os, pytest, signal
        from e2b import AsyncSandbox
        from conformance.belongings import Belongings

        @pytest.fixture(scope="session")
        def sandbox():
            with Belongings() as belongings:
                made = belongings.create(metadata={{"of": "{tmp_path}", **belongings.label}})
                yield made
                assert made.is_running()  # Other fixtures need it for their own teardown.

        {kind} test_hangs(sandbox, monkeypatch):
            # A keepalive would let the sync SDK notice the signal.
            setting = "e2b.sandbox_sync.commands.command.KEEPALIVE_PING_INTERVAL_SEC"
            monkeypatch.setattr(setting, 9999)
            {"sandbox = await AsyncSandbox.connect(sandbox.sandbox_id)" * (kind != "def")}
            interrupt = lambda _: os.kill(os.getppid(), signal.SIGINT)
            {"await " * (kind != "def")}sandbox.commands.run(
                "echo; sleep 9999", on_stdout=interrupt, timeout=0
            )

        def test_later(): assert os
    """
    report = run_module(container, tmp_path, source)
    assert [(c.outcome, c.reason) for c in report.cases] == [("not_run", report.stopped)] * 2
    assert str(tmp_path) not in container.api.get("/v2/sandboxes").text
    assert its_command.kill()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_cleans_up_and_reports(container, key, tmp_path, number):
    with runs.start(tmp_path, "--url", container.url, "-f", "lifecycle", key=key) as process:
        next(line for line in process.stdout if line.startswith("[ 3/"))
        assert sandboxes_of(container, key)
        os.killpg(process.pid, number)  # As a terminal does it.
        assert "The run was interrupted." in process.stdout.read()
    assert process.returncode == 1
    assert sandboxes_of(container, key) == []
    cases = report_in(tmp_path).cases
    assert {case.outcome for case in cases} == {"passed", "not_run"}
    assert cases[-1].reason == "The run was interrupted."


@pytest.mark.slow
def test_a_killed_run_still_cleans_up(container, key, tmp_path):
    with runs.start(tmp_path, "--url", container.url, "-f", "lifecycle", key=key) as process:
        next(line for line in process.stdout if line.startswith("[ 3/"))
        worker = Path("/proc", ThisMachine().sh(f"pgrep -P {process.pid}"), "cwd")
        assert sandboxes_of(container, key)
        process.kill()
    eventually(lambda: not worker.exists())
    assert sandboxes_of(container, key) == []


@pytest.mark.slow
def test_after_the_server_dies_nothing_is_run(container, key, tmp_path):
    with (
        Proxy(container.url, None) as proxy,
        runs.start(tmp_path, "--url", proxy.url, "-f", "commands", key=key) as process,
    ):
        next(line for line in process.stdout if line.startswith("[ 1/"))
        proxy.stop()
        assert "refused the connection" in process.stdout.read()
    for left in sandboxes_of(container, key):
        container.api.delete(f"/sandboxes/{left['sandboxID']}", headers={"X-API-Key": key})
    assert process.returncode == 1
    cases = report_in(tmp_path).cases
    assert [case.outcome for case in cases].count("failed") == 1
    assert (cases[0].outcome, cases[-1].outcome) == ("passed", "not_run")
    assert cases[-1].reason.startswith("The server stopped answering")


@pytest.fixture
def hostile_run(container, key, tmp_path):
    """A server's error holds markup, control characters, both credentials and a megabyte."""
    tokens = []

    def note_the_token(request):
        tokens.append(request.headers["X-Access-Token"])

    def fail(reply):
        text = f"{runs.HOSTILE} {runs.CONTROLS} \ud800 {key} {tokens[-1]} {'x' * 2**20}"
        reply.status, reply.body = 500, json.dumps({"code": 500, "message": text}).encode()
        reply.headers["Content-Type"] = "application/json"

    with Proxy(container.url, Fault("POST /files", note_the_token, fail)) as proxy:
        cases = ("-f", "filesystem", "-k", "write_list_rename")
        status, printed = runs.run(tmp_path, "--url", proxy.url, *cases, key=key)
    assert status == 1
    return printed, tmp_path / "conformance-report", tokens[0]


@pytest.mark.slow
def test_a_servers_text_is_harmless_bounded_and_without_credentials(hostile_run, key):
    printed, reports, token = hostile_run
    assert runs.HOSTILE[:100] in printed
    for text in (printed, *(path.read_text() for path in reports.iterdir())):
        assert text.replace("\n", "").isprintable()
        assert key not in text
        assert token not in text
        assert "x" * MESSAGE_LIMIT not in text
    assert runs.HOSTILE in ElementTree.parse(reports / "junit.xml").find(".//failure").text
    assert runs.HOSTILE in load(reports / "report.json").cases[0].reason


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["kept", "removed"])
def test_a_servers_text_stays_text_in_chromium(hostile_run, outside, tmp_path, policy):
    """The page's policy and its escaping each have to be enough."""
    Environments(outside).program("chromium")
    markup = (hostile_run[1] / "report.html").read_text()
    # A script of the test's own says what the DOM holds, if the policy lets any script run.
    markup += """<script>document.body.replaceChildren(JSON.stringify([
        document.title,
        [...document.querySelectorAll("script, img, style")].map(each => each.localName),
        encodeURIComponent(document.querySelector(".reason").textContent),
    ]))</script>"""
    if policy == "removed":
        markup = re.sub('<meta http-equiv="Content-Security-Policy".*', "", markup)
    (page := tmp_path / "page.html").write_text(markup)

    flags = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync"
    flags += " --disable-background-networking --disable-component-update --dump-dom"
    browser = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile", page.as_uri()]
    body = subprocess.check_output(browser, text=True).partition("<body>")[2]

    if policy == "kept":
        assert html.escape(runs.HOSTILE, quote=False) in body
        assert "<img" not in body
    else:
        title, elements, reason = json.JSONDecoder().raw_decode(body)[0]
        assert title.startswith("E2B conformance of")
        assert elements == ["style", "script"]
        assert runs.HOSTILE in unquote(reason)
