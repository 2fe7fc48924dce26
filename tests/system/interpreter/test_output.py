"""Output comes as it is written, whole up to its limit."""

import json
import time

import pytest

from core.builds.public.interpreter.guest import limits
from tests.system.interpreter.cells import printed

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os\nprint('one')\nwhile not os.path.exists('go'): pass\nprint('two')"),
        ("js", "console.log('one'); while (!require('fs').existsSync('go')); console.log('two')"),
        ("bash", "echo one; until [ -e go ]; do sleep 0.1; done; echo two"),
    ],
)
def test_output_arrives_while_the_cell_runs(sandbox, language, code):
    def release(message):
        assert abs(message.timestamp / 1e9 - time.time()) < 600
        sandbox.files.write("go", "")

    execution = sandbox.run_code(code, language=language, on_stdout=release, timeout=60)
    assert printed(execution) == "one\ntwo\n"


def test_a_burst_of_output_loses_nothing(sandbox):
    cells = {
        "python": "for n in range(5000): print(n, flush=True)",
        "js": "for (let n = 0; n < 5000; n++) console.log(`${n}`)",
        "bash": "seq 0 4999",
    }
    for language, code in cells.items():
        lines = printed(sandbox.run_code(code, language=language)).split()
        assert lines == [str(n) for n in range(5000)]


def test_the_output_of_a_javascript_cells_child_arrives(sandbox):
    script = "seq 100000; echo warned >&2"
    code = f"require('child_process').execSync('{script}', {{ stdio: 'inherit' }})"
    execution = sandbox.run_code(code, language="js")
    assert printed(execution).split() == [str(n + 1) for n in range(100_000)]
    assert execution.logs.stderr == ["warned\n"]
    assert printed(sandbox.run_code("console.log('only mine')", language="js")) == "only mine\n"


def test_output_past_the_limit_is_cut_but_the_error_is_not(sandbox):
    flood = f"for _ in range(70): print('x' * {limits.MIB}, flush=True)\n1 / 0"
    execution = sandbox.run_code(flood)
    assert 60 * limits.MIB < sum(map(len, execution.logs.stdout)) <= limits.OUTPUT_BYTES
    assert "passed 64 MiB" in execution.logs.stderr[0]
    assert execution.error.name == "ZeroDivisionError"


def test_a_silent_cell_is_kept_alive(port):
    code = f"import time; time.sleep({limits.KEEPALIVE_SECONDS + 2})"
    lines = port.post("/execute", json={"code": code}).text.splitlines()
    types = [json.loads(line)["type"] for line in lines]
    assert (types[0], types[-1]) == ("number_of_executions", "end_of_execution")
    assert set(types[1:-1]) == {"keepalive"}
