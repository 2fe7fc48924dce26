"""The README's example and the conformance suite, from the package as users install it."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.harness import runs
from tests.harness.hosts import ThisMachine
from tests.harness.marks import slow_except
from tests.harness.servers import serving

PROJECT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


@pytest.fixture
def uv(outside):
    return lambda *arguments: subprocess.run([*outside, UV, "--quiet", *arguments], check=True)


@pytest.fixture
def venv(tmp_path, uv):
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    return tmp_path / "venv"


@pytest.fixture
def install(uv, venv):
    return partial(uv, "pip", "install", "--python", venv, "-c", PROJECT / "requirements.lock")


@pytest.fixture
def wheel(tmp_path, uv):
    uv("build", "--wheel", "--out-dir", tmp_path, PROJECT)
    (built,) = tmp_path.glob("*.whl")
    return built


@pytest.mark.parametrize("source", slow_except(["wheel", "git"], "wheel"))
def test_the_readme_example(request, venv, install, source):
    install(
        request.getfixturevalue("wheel") if source == "wheel" else f"git+file://{PROJECT}", "e2b"
    )

    host = ThisMachine()
    host.space = str(venv / "bin/space")
    example = re.search(r"```python\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[1]
    with serving(host, "auto") as server:
        printed = subprocess.check_output(
            [venv / "bin/python", "-c", example], env=os.environ | server.env, cwd=venv, text=True
        )
    assert printed.strip() == re.search(r"print\(.*# (.*)", example)[1]


@pytest.mark.slow
def test_the_conformance_suite(tmp_path, venv, install, wheel):
    def conformance(*arguments):
        return runs.run(tmp_path, *arguments, program=[venv / "bin/space"])

    install(wheel)
    status, printed = conformance()
    assert status == 2
    assert 'pip install "space-sandbox[conformance] @ ' in printed

    install(f"space-sandbox[conformance] @ {wheel.as_uri()}")
    # No --feature, so that every module has to load with the extra's packages alone.
    status, printed = conformance("--runtime", "container", "--match", "commands/send_and_close")
    assert status == 0
    assert "1 of 1 passed" in printed
    assert "Send and close stdin" in (tmp_path / "conformance-report/report.html").read_text()
    assert conformance("diff", "conformance-report", "conformance-report")[0] == 0
