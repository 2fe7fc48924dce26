"""An upgrade as a user does it: a released server stops, and today's starts in its place."""

import contextlib
import types
from pathlib import Path

import pytest

from tests.harness import belongings
from tests.harness.btrfs import on_btrfs
from tests.harness.hosts import ThisMachine
from tests.harness.releases import RELEASES, released
from tests.harness.servers import installed

FLAGS = ("--disk", "64", "--memory", "256", "--max-template-size", "64", "--pause-grace", "1h")
IN_THE_LAB = (pytest.mark.slow, pytest.mark.firecracker, pytest.mark.timeout(3600))


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(
    scope="module",
    params=[
        "container",
        pytest.param("container-on-btrfs", marks=pytest.mark.slow),
        pytest.param("firecracker", marks=IN_THE_LAB),
    ],
)
def left(request, release, internet):
    """What a released server leaves when it stops: its sandboxes, its directory and a backup."""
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
        inventory = belongings.furnish(server, internet)
        backup = str(Path(server.data_dir).with_name("backup.tar.zst"))
        server.space("backup", backup)
        server.stop()
        server.host = host

        kind = host.sh(f"stat --file-system --format=%T {server.data_dir}")
        has_image = "store.btrfs" in host.sh(f"ls {server.data_dir}").split()
        assert has_image == (kind not in ("btrfs", "xfs"))
        yield types.SimpleNamespace(server=server, inventory=inventory, backup=backup)


def test_the_data_directory_is_adopted_whole(left, internet):
    left.server.start()
    belongings.check_adopted(left.server, internet, left.inventory)
    left.server.stop()


def test_the_backup_restores(left, internet):
    with installed(left.server.host, left.server.runtime, *FLAGS) as server:
        server.space("restore", left.backup)
        server.start()
        belongings.check_recovered(server, internet, left.inventory)
