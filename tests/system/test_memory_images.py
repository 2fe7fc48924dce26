"""A microVM's memory, through suspends, snapshots and forks."""

import contextlib
import json
import re

import pytest
from e2b import Sandbox, SandboxException

from tests.harness import counter, guests
from tests.harness.internet import BANNER, A
from tests.harness.marks import slow_except
from tests.harness.servers import eventually


def suspend(server, sandbox):
    assert sandbox.pause()
    eventually(lambda: server.is_suspended(sandbox), seconds=240)
    return f"{server.data_dir}/store/suspended/{sandbox.sandbox_id}"


@pytest.mark.parametrize("count", slow_except([2, 5], 2))
def test_a_counter_survives_a_suspend_and_a_restart_and_forks(firecracker, create, count):
    sandbox = create(firecracker, network=guests.only(A))
    counter.start(sandbox)
    assert counter.add(sandbox, 1) == 1

    sandbox.pause()
    assert firecracker.pids(sandbox)
    sandbox.connect(900)
    assert counter.add(sandbox, 1) == 2

    suspend(firecracker, sandbox)
    sandbox.connect(900)
    assert counter.add(sandbox, 1) == 3

    asleep = create(firecracker)
    counter.start(asleep)
    counter.add(asleep, 40)
    suspend(firecracker, asleep)
    firecracker.stop("KILL")
    firecracker.start()
    assert counter.add(sandbox, 1) == 4
    assert counter.add(asleep.connect(), 2) == 42
    asleep.kill()

    with contextlib.ExitStack() as stack:
        forks = [stack.enter_context(fork) for fork in sandbox.fork(count=count, timeout=900)]
        assert counter.add(sandbox, 1) == 5
        sandbox.kill()
        totals = [counter.add(fork, 100 * n) for n, fork in enumerate(forks)]
        assert totals == [4, 104, 204, 304, 404][:count]

        script = "echo $E2B_SANDBOX_ID; head -c 16 /dev/urandom | base64; echo x >> own; cat own"
        ids, random, own = zip(*(f.commands.run(script).stdout.split() for f in forks), strict=True)
        assert list(ids) == [fork.sandbox_id for fork in forks]
        assert len(set(random)) == count
        assert set(own) == {"x"}
        details = [firecracker.api.get(f"/sandboxes/{each}").json() for each in ids]
        assert len({detail["envdAccessToken"] for detail in details}) == count
        assert all(detail["network"]["allowOut"] == [A] for detail in details)


@pytest.mark.slow
def test_a_restored_guest_has_the_time_and_knows_which_connections_are_gone(firecracker, create):
    sandbox = create(firecracker)
    sandbox.commands.run(
        "socat -u TCP-LISTEN:7000,reuseaddr OPEN:heard,creat &> /dev/null &"
        "until exec 4<> /dev/tcp/127.0.0.1/7000; do sleep 1; done 2> /dev/null;"
        "until [ -e heard ]; do sleep 1; done;"
        f"exec 3<> /dev/tcp/{A}/{BANNER}; read -r <&3;"
        "(cat <&3; echo 'the outside has gone' >&4) &> /dev/null &",
        timeout=240,
    )
    assert sandbox.files.read("heard") == ""
    suspend(firecracker, sandbox)
    sandbox.connect()
    before = float(firecracker.host.sh("date +%s.%N"))
    guest = float(sandbox.commands.run("echo $EPOCHREALTIME").stdout)
    assert before - 1 < guest < float(firecracker.host.sh("date +%s.%N")) + 1
    eventually(lambda: sandbox.files.read("heard") == "the outside has gone\n")


@pytest.mark.slow
def test_a_snapshot_takes_the_room_of_what_changed_and_outlives_its_parent(firecracker, create):
    def own_mb():
        """Of its memory image, what it shares with no image that was there before."""
        (path,) = set(firecracker.host.sh(f"ls -d {store}/builds/*").split()) - known
        known.add(path)
        return written_mb(f"{path}/memory")

    def written_mb(image):
        listing = firecracker.host.sh(f"filefrag -b4096 -e {image}")
        runs = re.findall(r"^ *\d+: +\d+\.\. *\d+: +(\d+)\.\. *(\d+):", listing, re.MULTILINE)
        blocks = {block for first, last in runs for block in range(int(first), int(last) + 1)}
        new = blocks - seen
        seen.update(blocks)
        return len(new) / 256

    store, seen = f"{firecracker.data_dir}/store", set()
    sandbox = create(firecracker)
    known = set(firecracker.host.run(f"ls -d {store}/builds/* 2> /dev/null")[1].split())
    written_mb(f"{store}/sandboxes/{sandbox.sandbox_id}/memory")
    counter.start(sandbox)
    sandbox.commands.run("head -c 48M /dev/zero | tr '\\0' x > /dev/shm/ballast", timeout=240)
    first = sandbox.create_snapshot()
    first_mb = own_mb()
    counter.add(sandbox, 7)
    second = sandbox.create_snapshot()
    second_mb = own_mb()
    print(f"Snapshots of 512 MiB: {first_mb:.1f} MiB after 48 MiB of writes, then {second_mb:.1f}")
    assert 48 <= first_mb < 48 + 40
    assert second_mb < 24

    sandbox.kill()
    assert Sandbox.delete_snapshot(first.snapshot_id, **firecracker.options)
    child = create(firecracker, template=second.snapshot_id)
    assert Sandbox.delete_snapshot(second.snapshot_id, **firecracker.options)
    assert counter.add(child, 1) == 8
    assert child.commands.run("tail -c 3 /dev/shm/ballast").stdout == "xxx"


@pytest.mark.slow
def test_an_image_that_cannot_run_here_is_refused_and_the_files_are_kept(firecracker, create):
    sandbox, sh = create(firecracker), firecracker.host.sh
    sandbox.files.write("kept", "whole")
    saved = suspend(firecracker, sandbox)
    manifest = json.loads(sh(f"cat {saved}/manifest.json"))
    elsewhere = json.dumps({**manifest, "vm": {**manifest["vm"], "cpu_model": "Other"}})
    scribble = "printf damage | dd bs=1 seek=4096 conv=notrunc"
    faults = {
        "another CPU": f"echo '{elsewhere}' > manifest.json",
        "memory has been changed": f"{scribble} of=memory",
        "memory has the wrong size": "truncate -s 1M memory && touch -d @0 memory",
        "state is missing": "rm state",
        "manifest is damaged": "truncate -s 9 manifest.json",
        "Firecracker refused PUT /snapshot/load": f"{scribble} of=state && touch -d @0 state",
    }
    sh(f"cd {saved} && mkdir whole && cp -a --reflink manifest.json state memory whole")
    for reason, fault in faults.items():
        sh(f"cd {saved} && cp -a --reflink whole/* . && {fault}")
        with pytest.raises(SandboxException, match=f"409: .*{reason}.*reboot"):
            sandbox.connect()
        assert firecracker.is_suspended(sandbox)

    sh(f"rm {saved}/manifest.json")
    assert sandbox.connect(on_resume="reboot").files.read("kept") == "whole"


@pytest.mark.slow
def test_freed_memory_goes_back_to_the_host_where_firecracker_can(firecracker, create):
    sandbox = create(firecracker)
    (pid,) = firecracker.pids(sandbox)
    release = re.search(r"v(\d+)\.(\d+)", firecracker.host.sh(f"/proc/{pid}/exe --version"))
    can = tuple(map(int, release.groups())) >= (1, 14)
    assert (
        bool(guests.run(sandbox, "ls /sys/bus/virtio/drivers/virtio_balloon | grep virtio")) == can
    )
    if can:
        counter.start(sandbox)
        guests.run(sandbox, "head -c 96M /dev/zero > /dev/shm/held")
        held = firecracker.memory_mb("RssAnon", pid)
        guests.run(sandbox, "rm /dev/shm/held")
        eventually(lambda: firecracker.memory_mb("RssAnon", pid) < held - 48, seconds=120)
        assert counter.add(sandbox, 1) == 1
        print(f"Of 96 MiB, {held - firecracker.memory_mb('RssAnon', pid):.0f} went back")
        suspend(firecracker, sandbox)
        assert counter.add(sandbox.connect(900), 1) == 2
