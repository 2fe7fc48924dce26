"""The host is reset with no warning."""

import pytest

from tests.harness import counter, ledger
from tests.harness.servers import eventually, serving
from tests.harness.subject import Subject


@pytest.mark.slow
def test_microvms_after_a_power_cut(firecracker, internet):
    running, frozen, suspended = subjects = [Subject(firecracker) for _ in range(3)]
    for subject in subjects:
        subject.work()
    running.sandbox.commands.run("sync", timeout=240)
    suspended.sandbox.pause()
    snapshot = running.sandbox.create_snapshot()
    eventually(lambda: firecracker.is_suspended(suspended.sandbox), 240)
    frozen.sandbox.pause()
    firecracker.cut_power()
    internet.connect(firecracker.host)
    firecracker.start()

    ledger.check(firecracker)
    assert {ledger.states(firecracker)[subject.id] for subject in subjects} == {"paused"}
    assert "the host restarted" in firecracker.sandbox_log(running.sandbox)
    for subject in subjects:
        with subject.sandbox:
            subject.check_whole(rebooted=subject is not suspended)
    with firecracker.create(template=snapshot.snapshot_id) as clone:
        assert counter.add(clone, 0) == 1
    firecracker.api.delete(f"/templates/{snapshot.snapshot_id}")


@pytest.mark.slow
def test_containers_after_a_power_cut(firecracker, internet):
    """Beside the Firecracker server, because the lab is the one host that can be reset."""
    with serving(firecracker.host, "container", "--disk", "64MiB", *ledger.NO_POOLS) as server:
        frozen, suspended = subjects = [Subject(server) for _ in range(2)]
        for subject in subjects:
            subject.work()
        suspended.sandbox.pause(mode="filesystem")
        frozen.sandbox.pause()
        firecracker.stop()
        newest = server.create()
        server.cut_power()
        internet.connect(server.host)
        server.start()
        firecracker.start()

        ledger.check(server)
        for subject in subjects:
            subject.check_whole(rebooted=True)
        assert newest.connect().commands.run("echo here").stdout == "here\n"
