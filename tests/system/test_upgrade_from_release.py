"""An upgrade as a user does it: a released server stops, and today's starts in its place."""

import contextlib
import types
from pathlib import Path

import pytest

from tests.harness import belongings
from tests.harness.btrfs import on_btrfs
from tests.harness.hosts import ThisMachine
from tests.harness.releases import RELEASES, released
from tests.harness.servers import eventually, installed

FLAGS = ("--disk", "64", "--memory", "256", "--max-template-size", "64", "--pause-grace", "2h")
IN_THE_LAB = (pytest.mark.slow, pytest.mark.firecracker, pytest.mark.timeout(7200))


@pytest.fixture(scope="module", params=RELEASES)
def release(request, released_bases):
    return request.param


@pytest.fixture(
    scope="module",
    params=[
        "container",
        pytest.param("container-on-btrfs", marks=pytest.mark.slow),
        pytest.param("firecracker", marks=IN_THE_LAB),
    ],
)
def before(request, release, internet):
    """A released server that is in use. The tests take it in the user's order: backup first."""
    runtime, _, file_system = request.param.partition("-on-")
    with contextlib.ExitStack() as stack:
        host = ThisMachine()
        if runtime == "firecracker":
            host = request.getfixturevalue("firecracker_host")
        elif file_system:
            host = stack.enter_context(on_btrfs(host))
        old = stack.enter_context(released(host, release))
        server = stack.enter_context(installed(old, runtime, *FLAGS))
        server.start()
        kind = host.sh(f"stat --file-system --format=%T {server.data_dir}")
        has_image = "store.btrfs" in host.sh(f"ls {server.data_dir}").split()
        assert has_image == (kind not in ("btrfs", "xfs"))
        inventory = belongings.furnish(server, internet)
        yield types.SimpleNamespace(server=server, inventory=inventory, today=host)


def run_to_the_end(server, *words):
    """Like `server.space`, for a command that outlasts the patience of the lab's shell."""
    host, output = server.host, Path(server.data_dir).with_name("output")
    host.sh(f"({server.command(*words)}; echo $? > {output}.status) > {output} 2>&1 &")
    wait = f"for _ in $(seq 100); do test -s {output}.status && exit; sleep 0.2; done; false"
    eventually(lambda: host.run(wait)[0] == 0, seconds=3000)
    assert host.sh(f"cat {output}.status") == "0", host.sh(f"cat {output}")


@pytest.mark.slow
def test_the_backup_restores(before, internet):
    assert before.server.host is not before.today
    backup = str(Path(before.server.data_dir).with_name("backup.tar.zst"))
    run_to_the_end(before.server, "backup", backup)
    with installed(before.today, before.server.runtime, *FLAGS) as server:
        run_to_the_end(server, "restore", backup)
        server.start()
        belongings.check_recovered(server, internet, before.inventory)


def test_the_data_directory_is_adopted_whole(before, internet):
    server = before.server
    server.stop()
    server.host = before.today
    server.start()
    belongings.check_adopted(server, internet, before.inventory)
