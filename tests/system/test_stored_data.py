"""What each release stored on one machine, today's server opens whole."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from core.machines.checkpoints.checkpoint import DISK, MANIFEST, MEMORY, STATE, Checkpoint
from core.model.errors import Unrestorable
from core.model.sandbox import Size
from tests.harness import belongings, ledger
from tests.harness.btrfs import on_btrfs
from tests.harness.hosts import ThisMachine
from tests.harness.native import ok
from tests.harness.releases import RELEASES
from tests.harness.servers import installed
from tests.harness.stored import STILL_PLAIN, STORED, read_json, refill_base_image

HERE = ThisMachine()


@pytest.fixture(params=RELEASES)
def stored(request):
    return STORED / request.param


def check_whole(server, internet, stored):
    refill_base_image(server)
    server.start()
    belongings.check_recovered(server, internet, read_json(stored / "one-machine/inventory.json"))
    assert "Encrypted" in server.log()
    with contextlib.closing(sqlite3.connect(f"{server.data_dir}/records/space.db")) as db:
        assert not any(db.execute(query).fetchall() for query in STILL_PLAIN)
    ok(server.api.delete(f"/v1/templates/{belongings.TEMPLATE}"))  # The ledger counts none.
    ledger.check(server)


def test_a_data_directory(stored, internet):
    """It was made on btrfs, and has its store there directly."""
    with on_btrfs(HERE) as host, installed(host, "container", *ledger.NO_POOLS) as server:
        archive = stored / "one-machine/data-directory.tar.xz"
        host.sh(f"mkdir {server.data_dir} && tar -xf {archive} -C {server.data_dir}")
        check_whole(server, internet, stored)


def test_a_backup(stored, internet):
    with installed(HERE, "container", *ledger.NO_POOLS) as server:
        server.space("restore", str(stored / "one-machine/backup.tar.zst"))
        check_whole(server, internet, stored)


def test_a_microvms_checkpoint(stored):
    """Only its manifest and its devices' state have their content, so it cannot be started."""
    with on_btrfs(HERE) as host:
        saved, copy = Path(host.scratch, "saved"), Path(host.scratch, "copy")
        host.sh(f"mkdir {saved} {copy} && tar -xf {stored}/microvm-checkpoint.tar.zst -C {saved}")
        checkpoint = Checkpoint.read(saved)
        vm = checkpoint.manifest.vm
        assert (vm.size, vm.agent_protocol) == (Size(1, 256, 64), 1)
        assert vm.cpu_model == "AuthenticAMD family 15 model 107"
        assert list(vm.files) == ["firecracker", "jailer", "tools.ext4"]
        assert checkpoint.damage() is None

        checkpoint.copy_to(copy, memory=True)
        assert Checkpoint.read(copy).manifest.vm == vm
        assert Checkpoint.read(copy).damage() is None
        assert (copy / STATE).read_bytes() == (saved / STATE).read_bytes()
        for name in (DISK, MEMORY, *vm.files):
            assert (copy / name).stat().st_size == (saved / name).stat().st_size > 0


@pytest.mark.parametrize(
    ("text", "reason"), [('{"format": 99}', "later release"), ('{"format"', "damaged")]
)
def test_a_manifest_that_cannot_be_read_says_why(tmp_path, text, reason):
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(Unrestorable, match=reason):
        Checkpoint.read(tmp_path)
