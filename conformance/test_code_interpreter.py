"""The code interpreter: cells, their results, and contexts."""

import base64
import json

import e2b_code_interpreter
import pytest
from e2b import AsyncSandbox, NotFoundException, TimeoutException

from conformance import public
from conformance.awaitable import Awaitable
from conformance.waiting import PATIENCE

pytestmark = public.MARKS

TEMPLATE = "code-interpreter-v1"


@pytest.fixture(scope="module")
def interpreter_id(ours):
    options = {"timeout": 3600, "envs": {"FROM_SANDBOX": "sandbox"}}
    return public.when_built(ours.create, TEMPLATE, **options).sandbox_id


@pytest.fixture
async def cells(sdk, interpreter_id):
    """The module's sandbox through each interpreter SDK in turn, with methods to await."""
    if sdk is AsyncSandbox:
        return await e2b_code_interpreter.AsyncSandbox.connect(
            interpreter_id, request_timeout=PATIENCE
        )
    return Awaitable(e2b_code_interpreter.Sandbox.connect(interpreter_id, request_timeout=PATIENCE))


async def test_a_cell_gives_its_last_value_and_keeps_its_variables(cells):
    first = await cells.run_code("kept = 20")
    second = await cells.run_code("kept + 22")
    assert (first.text, second.text) == (None, "42")
    assert second.execution_count == first.execution_count + 1


async def test_output_arrives_in_the_logs_and_in_callbacks(cells):
    out, err = [], []
    code = "import sys; print('one €'); print('oops', file=sys.stderr)"
    logs = (await cells.run_code(code, on_stdout=out.append, on_stderr=err.append)).logs
    assert ("".join(logs.stdout), "".join(logs.stderr)) == ("one €\n", "oops\n")
    assert ([each.line for each in out], [each.line for each in err]) == (logs.stdout, logs.stderr)


async def test_an_exception_is_a_result_and_not_a_failure(cells):
    error = (await cells.run_code("raise ValueError('no good')")).error
    assert (error.name, error.value) == ("ValueError", "no good")
    assert "raise" in error.traceback


async def test_a_cells_variables_win_and_do_not_last(cells):
    show = "import os; os.environ['FROM_SANDBOX']"
    assert (await cells.run_code(show, envs={"FROM_SANDBOX": "cell"})).text == "cell"
    assert (await cells.run_code(show)).text == "sandbox"


async def test_a_table_comes_as_data(cells):
    execution = await cells.run_code("import pandas; pandas.DataFrame({'a': [1, 2]})")
    assert set(execution.results[0].formats()) >= {"text", "html", "data"}
    assert json.loads(execution.to_json())["results"][0]["data"] == {"a": [1, 2]}


async def test_a_figure_comes_as_a_picture_and_a_chart(cells):
    code = "import matplotlib.pyplot as plt; plt.bar(['a', 'b'], [3, 5]); plt.show()"
    [figure] = (await cells.run_code(code)).results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    assert [(bar.label, bar.value) for bar in figure.chart.elements] == [("a", 3), ("b", 5)]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("javascript", "console.log(6 * 7)"),
        ("bash", "echo $((6 * 7))"),
        ("r", "cat(6 * 7)"),
        ("java", "System.out.println(6 * 7);"),
    ],
)
async def test_other_languages(cells, language, code):
    execution = await cells.run_code(code, language, timeout=0)
    assert ("".join(execution.logs.stdout).strip(), execution.error) == ("42", None)


async def test_a_context_from_creation_to_removal(cells):
    context = await cells.create_code_context(cwd="/tmp")
    assert (await cells.run_code("import os; own = 1; os.getcwd()", context=context)).text == "/tmp"
    assert (await cells.run_code("own")).error.name == "NameError"
    assert context in await cells.list_code_contexts()

    await cells.restart_code_context(context)
    assert (await cells.run_code("own", context=context)).error.name == "NameError"

    await cells.remove_code_context(context)
    assert context not in await cells.list_code_contexts()
    with pytest.raises(NotFoundException):
        await cells.run_code("1", context=context)


async def test_a_timeout_interrupts_the_cell_and_keeps_the_state(cells):
    await cells.run_code("import time; survivor = 'here'")
    with pytest.raises(TimeoutException, match="Execution timed out"):
        await cells.run_code("time.sleep(900)", timeout=3)
    assert (await cells.run_code("survivor")).text == "here"
