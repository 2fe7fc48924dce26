"""The black-box suite in `conformance/`, against each runtime."""

import pytest

from tests.harness import sdk_claims
from tests.harness.suite import (
    ESSENTIAL,
    FILES,
    MEMORY,
    ON_BASE,
    PUBLIC_FILES,
    assert_passes,
    cases_in,
    run_suite,
)

# The lab takes hours over the whole suite, so it runs these groups of files one at a time.
GROUPS = {
    "lifecycle": {
        *("test_idempotency.py", "test_lifecycle.py", "test_lifecycle_faults.py"),
        *("test_listing.py", "test_network.py", "test_reports.py", "test_v1_routes.py"),
    },
    "memory": {"test_clone_memory.py", "test_clones.py", "test_pausing.py", "test_waking.py"},
    "volumes": {"test_volumes.py"},
    "builds": {"test_template_builds.py"},
    "templates": {"test_ready_commands.py", "test_template_steps.py", "test_templates.py"},
}
GROUPS["guest"] = FILES.difference(PUBLIC_FILES, *GROUPS.values())
OVER_CONNECT = (
    *("test_commands.py", "test_processes.py", "test_pty.py", "test_errors.py"),
    *("test_filesystem.py", "test_file_access.py", "test_watching.py"),
)


@pytest.mark.timeout(1800)
def test_all_of_it_on_containers(container):
    run = run_suite(container)
    assert (run.passed, run.not_run) == (ON_BASE - MEMORY, MEMORY)
    assert sdk_claims.with_a_case("plain") - run.used == set()


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("form", ["binary", "binary+gzip"])
def test_processes_and_files_in_binary_protobuf(container, form):
    run = run_suite(container, "-k", " or ".join(OVER_CONNECT), CONFORMANCE_CONNECT=form)
    assert (run.passed, run.not_run) == (cases_in(*OVER_CONNECT), set())


def test_the_essentials_on_firecracker(firecracker):
    """With the synchronous SDK. The other sends the same requests, and runs in the slow parts."""
    run = run_suite(firecracker, "-m", "essential", "-k", "not [async and not -async")
    assert (run.passed, run.not_run) == (ESSENTIAL, set())


@pytest.mark.slow
@pytest.mark.timeout(2 * 3600)
@pytest.mark.parametrize("group", GROUPS)
def test_all_of_it_on_firecracker(firecracker, group):
    assert_passes(firecracker, *sorted(GROUPS[group]))


@pytest.mark.timeout(1800)
def test_the_code_interpreter(interpreters):
    assert_passes(interpreters, "test_code_interpreter.py")


@pytest.mark.parametrize("name", ["base", "BASE:v1"])
def test_a_snapshot_cannot_take_the_name_of_the_base_template(container, create, name):
    """Not in the suite, because a server that allowed it would lose its `base`."""
    route = f"/sandboxes/{create(container).sandbox_id}/snapshots"
    reply = container.api.post(route, json={"name": name})
    assert (reply.status_code, reply.json()["code"]) == (400, 400)
