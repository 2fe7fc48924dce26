"""`space` in a project whose own packages have the names of SPACE's, or of those that it uses."""

import os
import subprocess
import sys

import pytest

from tests.harness import runs
from tests.harness.hosts import ThisMachine
from tests.harness.marks import slow_except

NAMES = ("core", "space", "e2b_compat", "conformance", "typer", "msgspec", "secrets")

# The sandbox has the server start its gateway and the store's guard.
APP = """
import os, sys
import core
print(core.OWNER, os.environ["PYTHONPATH"])
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != os.getcwd()]
from e2b import Sandbox
print(Sandbox.create().commands.run("echo hello").stdout, end="")
"""


@pytest.fixture
def project(tmp_path):
    for name in NAMES:
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("OWNER = 'the user'\n")
    return tmp_path


def space(project, pythonpath, *words):
    env = os.environ | {"PYTHONPATH": pythonpath}
    command = [ThisMachine.space, *words]
    return subprocess.check_output(command, cwd=project, env=env, text=True)


@pytest.mark.parametrize("pythonpath", slow_except(["", ".", ":elsewhere", "{project}/"], "."))
def test_the_command_starts(project, pythonpath):
    assert "serve" in space(project, pythonpath.format(project=project), "--help")


@pytest.mark.slow
def test_the_command_of_space_run_gets_the_users_own_packages(project):
    (project / "app.py").write_text(APP)
    words = ("run", "--runtime", "container", "--", sys.executable, "app.py")
    assert space(project, ".", *words) == "the user .\nhello\n"


@pytest.mark.slow
def test_the_conformance_suite_runs(project, container):
    words = ("--url", container.url, "--match", "commands/send_and_close")
    key = container.env["E2B_API_KEY"]
    status, printed = runs.run(project, *words, key=key, variables={"PYTHONPATH": "."})
    assert status == 0
    assert "1 of 1 passed" in printed
