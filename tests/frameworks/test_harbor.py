"""Harbor's own command line, on the task in `task/`."""

import json
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from core.host import programs
from core.machines.guest_kit import GuestKit
from tests.harness import registry
from tests.harness.cache import CACHE
from tests.harness.hosts import ThisMachine
from tests.harness.registry import archive, member
from tests.harness.servers import serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

TASK = Path(__file__).with_name("task")
TRIALS, CAPACITY = 20, 5


@pytest.fixture(scope="module")
def small_server(registry_program, internet):
    """Has room for five sandboxes, and can pull the task's image."""
    kit = GuestKit(CACHE)
    busybox = kit.parts.path / "tools/bin/busybox"
    applets = set(programs.run(busybox, "--list").decode().split()) - {"busybox"}
    layer = archive(
        member("bin/busybox", busybox.read_bytes()),
        *(member(f"bin/{name}", type=tarfile.SYMTYPE, linkname="busybox") for name in applets),
    )
    flags = ("--max-sandboxes", str(CAPACITY), "--egress-private-allow", "localhost")
    with (
        registry.running(registry_program, internet),
        serving(ThisMachine(), "container", *flags) as server,
    ):
        registry.push("busybox", [layer], Env=["PATH=/usr/bin:/bin"])
        yield server


@pytest.fixture
def harbor(install, run, small_server, tmp_path):
    """Runs a job with all of its trials at once. Returns their directories."""
    program = install("harbor") / "bin/harbor"

    def job(agent, trials):
        run(
            small_server,
            *(program, "run", "--path", TASK, "--env", "e2b", "--agent", agent),
            *("--n-attempts", str(trials), "--n-concurrent", str(trials), "--max-retries", "0"),
            *("--jobs-dir", tmp_path, "--job-name", "job", "--quiet"),
            HARBOR_TELEMETRY="off",
        )
        return [result.parent for result in tmp_path.glob("job/*/result.json")]

    return job


def reward(trial):
    result = json.loads((trial / "result.json").read_text())
    assert result["exception_info"] is None, result["exception_info"]["exception_traceback"]
    return result["verifier_result"]["rewards"]["reward"]


def sandboxes(server):
    return server.api.get("/v2/sandboxes").raise_for_status().json()


def test_twenty_trials_with_capacity_for_five(harbor, small_server):
    counts = []
    with ThreadPoolExecutor() as pool:
        job = pool.submit(harbor, "oracle", TRIALS)
        while not job.done():
            counts.append(len(sandboxes(small_server)))
            time.sleep(0.2)
    trials = job.result()

    assert [reward(trial) for trial in trials] == [1] * TRIALS
    assert max(counts) == CAPACITY
    # Harbor logs this only for a 429 that it recognises as a full server.
    waited = [each for each in trials if "waiting for a slot" in (each / "trial.log").read_text()]
    print(f"{len(waited)} of {TRIALS} trials were refused, and waited")
    assert waited
    assert sandboxes(small_server) == []
    (template,) = small_server.api.get("/templates").json()
    assert (template["buildCount"], template["spawnCount"]) == (1, TRIALS)


def test_an_agent_that_does_nothing_earns_nothing(harbor):
    assert [reward(trial) for trial in harbor("nop", 1)] == [0]
