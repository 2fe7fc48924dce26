"""Contexts, and the turns that their cells take."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException

from core.builds.public.interpreter.guest import limits
from tests.harness.servers import eventually
from tests.system.interpreter.cells import printed

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_contexts(sandbox):
    defaults = sandbox.list_code_contexts()
    assert [each.language for each in defaults] == ["python", "javascript", "bash", "r", "java"]
    context = sandbox.create_code_context(cwd="/tmp")
    assert sandbox.list_code_contexts()[-1] == context
    assert sandbox.run_code("import os; x = os.getcwd(); x", context=context).text == "/tmp"
    assert sandbox.run_code("x").error.name == "NameError"

    sandbox.restart_code_context(context)
    assert sandbox.run_code("x", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    assert sandbox.list_code_contexts() == defaults
    for call in (sandbox.remove_code_context, sandbox.restart_code_context):
        with pytest.raises(NotFoundException):
            call(context)
    with pytest.raises(NotFoundException):
        sandbox.run_code("1", context=context)

    typed = sandbox.create_code_context(language="ts")
    assert sandbox.run_code("const n: number = 1; n", context=typed).text == "1"
    sandbox.remove_code_context(defaults[0])
    assert sandbox.run_code("2").text == "2"


def test_the_number_of_contexts_is_limited(sandbox):
    contexts = [sandbox.create_code_context(language="js") for _ in range(limits.CONTEXTS)]
    with pytest.raises(SandboxException, match=r"429.*Remove one"):
        sandbox.create_code_context()
    for context in contexts:
        sandbox.remove_code_context(context)
    eventually(lambda: "node" not in sandbox.commands.run("ps -e -o comm=").stdout)
    assert sandbox.run_code("1", context=sandbox.create_code_context()).text == "1"


def test_cells_of_one_context_take_turns(sandbox):
    sandbox.run_code("import time; n = 0")
    code = "seen = n; time.sleep(0.1); n = seen + 1; n"
    with ThreadPoolExecutor(5) as pool:
        answers = pool.map(lambda _: sandbox.run_code(code).text, range(5))
        assert sorted(answers) == ["1", "2", "3", "4", "5"]


def test_a_restart_ends_the_running_cell(sandbox):
    context = sandbox.create_code_context()
    execution = sandbox.run_code(
        "import time; print('running'); time.sleep(300)",
        context=context,
        on_stdout=lambda _: sandbox.restart_code_context(context),
        timeout=60,
    )
    assert "restarted" in execution.error.value
    assert sandbox.run_code("1", context=context).text == "1"


def test_a_cell_abandoned_in_the_queue_never_runs(sandbox):
    def queue_and_leave(_):
        with pytest.raises(TimeoutException):
            sandbox.run_code("x = 2", timeout=1)
        time.sleep(1)
        sandbox.files.write("go", "")

    wait = "import os; x = 1; print(x)\nwhile not os.path.exists('go'): pass"
    assert printed(sandbox.run_code(wait, on_stdout=queue_and_leave)) == "1\n"
    assert sandbox.run_code("x").text == "1"
