"""Running the black-box suite in `conformance/` against a server or a cluster."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness import sdk_claims

ROOT = Path(__file__).parents[2]
_LINES = Path(__file__).with_name("conformance_cases.txt").read_text().splitlines()
CASES = {line.split()[0] for line in _LINES if not line.startswith("#")}
ESSENTIAL = {case for case in CASES if f"{case} essential" in _LINES}
MEMORY = {"test_clone_memory.py::test_a_process_carries_on_in_each_clone"}
FILES = {case.partition("::")[0] for case in CASES}


def cases_in(*files):
    return {case for case in CASES if case.partition("::")[0] in files}


# Whether a sealed server can start a public template depends on what is in the machine's cache. So
# these files run only when they are named, on a server that has been given the template.
PUBLIC_FILES = {
    "test_code_interpreter.py": "code-interpreter-v1",
    "test_coding_agents.py": "claude",
    "test_desktop.py": "desktop",
    "test_mcp.py": "mcp-gateway",
}
ON_BASE = CASES - cases_in(*PUBLIC_FILES)


class Run:
    """A case is a test function. It has passed if each of its variants has."""

    def __init__(self, tests):
        def cases(outcome):
            return {name.partition("[")[0] for name in tests if tests[name]["outcome"] == outcome}

        self.not_run = cases("skipped")
        self.passed = cases("passed") - self.not_run
        self.used = {name for test in tests.values() for name in test["used"]}


def listings(server):
    routes = ("/v2/sandboxes", "/v2/templates", "/snapshots", "/secrets", "/volumes")
    keys = ("sandboxID", "templateID", "snapshotID", "secretID", "volumeID")
    return [
        {item[key] for item in server.api.get(route).raise_for_status().json()}
        for route, key in zip(routes, keys, strict=True)
    ]


def run_suite(server, *selection, **variables):
    """`selection` is files of the suite, or else pytest's options for the cases on `base`."""
    before = listings(server)
    if selection and set(selection) <= FILES:
        selection = [f"conformance/{file}" for file in selection]
    else:
        ignored = (f"--ignore=conformance/{file}" for file in PUBLIC_FILES)
        selection = ["conformance", *ignored, *selection]
    with tempfile.NamedTemporaryFile() as record:
        command = [sys.executable, "-m", "pytest", "-q", *selection]
        command += ["-p", "tests.harness.sdk_recorder", f"--record={record.name}"]
        env = os.environ | server.env | variables
        done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        print(done.stdout, done.stderr)
        assert done.returncode == 0
        run = Run(json.loads(Path(record.name).read_text()))
    left = [now - then for now, then in zip(listings(server), before, strict=True)]
    assert not any(left)
    print(f"{len(run.passed)} cases passed, and {len(run.not_run)} were not run.")
    return run


def assert_passes(server, *files):
    """Every case of those files passes, and they use all that they are said to use of the SDKs."""
    run = run_suite(server, *files)
    assert (run.passed, run.not_run) == (cases_in(*files), set())
    for template in filter(None, map(PUBLIC_FILES.get, files)):
        assert sdk_claims.with_a_case(template) - run.used == set()
