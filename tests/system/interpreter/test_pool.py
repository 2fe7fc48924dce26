"""On containers, the warm pool starts the interpreter before anyone has asked for it."""

import time

import pytest

from tests.harness.servers import eventually
from tests.harness.volumes import Files
from tests.system.interpreter.cells import printed

pytestmark = pytest.mark.timeout(1800)

STARTED_AT = "import psutil; print(psutil.Process().create_time())"
OWN = "import os; print(os.environ['COLOUR'], os.environ['E2B_SANDBOX_ID'])"


@pytest.fixture
def from_the_pool(interpreters, start):
    def attempt(**arguments):
        asked_at, sandbox = time.time(), start(**arguments)
        if "It came from the warm pool." in interpreters.sandbox_log(sandbox):
            return asked_at, sandbox
        sandbox.kill()
        time.sleep(10)
        return None

    return lambda **arguments: eventually(lambda: attempt(**arguments), 300)


def test_a_kernel_from_the_pool_is_older_than_the_create_and_has_its_variables(from_the_pool):
    asked_at, sandbox = from_the_pool(envs={"COLOUR": "red"})
    assert float(printed(sandbox.run_code(STARTED_AT))) < asked_at
    assert printed(sandbox.run_code(OWN)).split() == ["red", sandbox.sandbox_id]


@pytest.mark.slow
def test_a_restarted_kernel_starts_with_the_sandboxs_variables(start):
    sandbox = start(envs={"PYTHONPATH": "/extra"})
    is_there = "import sys; print('/extra' in sys.path)"
    assert printed(sandbox.run_code(is_there)) == "False\n"
    sandbox.restart_code_context(sandbox.list_code_contexts()[0])
    assert printed(sandbox.run_code(is_there)) == "True\n"


@pytest.mark.slow
def test_a_volume_over_the_kernels_directory_gets_its_files(interpreters, from_the_pool):
    """As in a microVM, the kernel is older than the mount."""
    volume = Files(interpreters)
    _, sandbox = from_the_pool(volume_mounts={"/home/user": volume.name})
    sandbox.run_code("open('result', 'w').write('kept')")
    assert sandbox.files.read("/home/user/result") == "kept"
