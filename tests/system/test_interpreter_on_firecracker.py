"""The code interpreter in microVMs, whose kernel was started by the build and is cloned."""

import base64
import contextlib

import pytest
from e2b_code_interpreter import Sandbox

from tests.harness.servers import eventually
from tests.harness.suite import assert_passes

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

PATIENCE = 1800  # The lab takes minutes to import pandas.
DRAW = "import numpy, random; print(random.random(), numpy.random.rand())"
SEED = "import numpy, random; random.seed(1); numpy.random.seed(1)"


@pytest.fixture
def start(firecracker_interpreters):
    """Creates a sandbox, and kills it after the test."""
    with contextlib.ExitStack() as sandboxes:
        yield lambda **arguments: sandboxes.enter_context(
            Sandbox.create(timeout=3600, **firecracker_interpreters.options, **arguments)
        )


def run(sandbox, code, **options):
    execution = sandbox.run_code(code, timeout=PATIENCE, **options)
    assert execution.error is None, execution.error
    return execution


def words(sandbox, code, **options):
    return "".join(run(sandbox, code, **options).logs.stdout).split()


def test_the_conformance_cases(firecracker_interpreters):
    assert_passes(firecracker_interpreters, "test_code_interpreter.py")


def test_state_a_png_a_chart_and_a_data_frame(start):
    sandbox = start()
    run(sandbox, "x = 20")
    assert run(sandbox, "x + 22").text == "42"

    plot = "import matplotlib.pyplot as plt; plt.bar(['a', 'b'], [x, 2.5]); plt.show()"
    (figure,) = run(sandbox, plot).results
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    assert figure.chart.type.value == "bar"
    assert [(bar.label, bar.value) for bar in figure.chart.elements] == [("a", 20), ("b", 2.5)]

    (frame,) = run(sandbox, "import pandas; pandas.DataFrame({'n': [x, 2]})").results
    assert frame.data == {"n": [20, 2]}
    assert "<table" in frame.html


def test_new_sandboxes_have_the_builds_kernel_and_their_own_randomness_and_variables(start):
    # Each start of a kernel makes a new key.
    identify = "print(get_ipython().kernel.session.key.decode())"
    variables = "import os; print(os.environ['COLOUR'], os.environ['E2B_SANDBOX_ID'])"
    keys, draws = set(), []
    for colour in ("red", "green", "blue"):
        with start(envs={"COLOUR": colour}) as sandbox:
            draws += map(float, words(sandbox, DRAW))
            keys.update(words(sandbox, identify))
            assert words(sandbox, variables) == [colour, sandbox.sandbox_id]
    assert len(keys) == 1
    assert len(set(draws)) == 6


def test_state_outlasts_a_suspend_and_is_in_a_fork_but_a_seed_is_not(
    firecracker_interpreters, start
):
    sandbox = start(envs={"COLOUR": "red"})
    run(sandbox, f"kept = [1]; {SEED}")
    seeded = words(sandbox, DRAW)
    run(sandbox, SEED)

    assert sandbox.pause()
    sandbox.connect(3600)
    assert run(sandbox, "kept.append(2); kept").text == "[1, 2]"

    assert sandbox.pause()
    eventually(lambda: firecracker_interpreters.is_suspended(sandbox), seconds=600)
    sandbox.connect(3600)
    assert run(sandbox, "kept.append(3); kept").text == "[1, 2, 3]"

    variables = "import os; print(os.environ['COLOUR'], os.environ['E2B_SANDBOX_ID'])"
    draws = []
    with contextlib.ExitStack() as stack:
        for fork in [stack.enter_context(each) for each in sandbox.fork(3600, count=2)]:
            assert run(fork, "kept.append(4); kept").text == "[1, 2, 3, 4]"
            assert words(fork, variables) == ["red", fork.sandbox_id]
            draws += words(fork, DRAW)
    assert len({*seeded, *draws}) == 6
    assert run(sandbox, "kept").text == "[1, 2, 3]"
    assert words(sandbox, DRAW) == seeded


@pytest.mark.parametrize(
    ("language", "keep", "show"),
    [
        ("js", "const x = 'kept'", "console.log(`${x} ${process.env.COLOUR}`)"),
        ("bash", "x=kept", "echo $x $COLOUR"),
    ],
)
def test_another_languages_kernel_starts_in_a_clone(start, language, keep, show):
    sandbox = start(envs={"COLOUR": "red"})
    run(sandbox, keep, language=language)
    assert words(sandbox, show, language=language) == ["kept", "red"]
