"""A write is kept or refused, whoever fills the disk. Deleted files give their room back."""

import concurrent.futures
import contextlib
import hashlib
import random
import socket
import types
from pathlib import Path

import pytest
from e2b import CommandExitException, NotEnoughSpaceException, SandboxException, VolumeException

from core.host import cgroups
from core.storage.data_dir import DataDir
from tests.harness import disks, ledger
from tests.harness.hosts import ThisMachine
from tests.harness.servers import eventually, serving
from tests.harness.volumes import Files

LONG = 1800  # Seconds, for the lab.
IDLE_MB = 1650  # More than the store holds without fillers. `base` is 1,000 of it.


@pytest.fixture(
    scope="module",
    params=["container", pytest.param("firecracker", marks=pytest.mark.slow)],
)
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def small(request, runtime):
    """A server on a small disk, which the server's own images take a third of."""
    if runtime == "container":
        host, disk, flags = ThisMachine(), ("3G", "ext4"), ()
    else:
        host, disk = request.getfixturevalue("firecracker_host"), ("4G", "btrfs")
        flags = ("--dedicated-disk", "off", "--memory", "256", "--pause-grace", "1h")
    with disks.small_disk(host, *disk) as directory, serving(host, runtime, *flags) as server:
        server.directory, server.store = directory, f"{server.data_dir}/store"
        server.other_team = server.space("keys", "create", "--team", "other")
        yield server


@pytest.fixture
def pair(small, create):
    """Sandboxes of two teams, once whatever filled the disk before has given its room back."""
    eventually(lambda: disks.used_mb(small.host, small.store) < IDLE_MB, 60)
    a, b = create(small, api_key=small.other_team, timeout=LONG), create(small, timeout=LONG)
    return types.SimpleNamespace(a=a, b=b)


def quick_to_fill(server):
    """A microVM in the lab writes a few MiB a second."""
    is_slow = server.runtime == "firecracker"
    return disks.cramped_to(server, 200) if is_slow else contextlib.nullcontext()


def upload_ten(sandbox, prefix):
    contents = {f"{prefix}{n}": random.Random(f"{prefix}{n}").randbytes(200_000) for n in range(10)}
    for path, content in contents.items():
        sandbox.files.write(path, content)
    return contents


def check_on_disk(sandbox, contents):
    """After a boot, so that no cache can answer."""
    sandbox.pause(keep_memory=False)
    sandbox.connect(timeout=LONG)
    assert {path: sandbox.files.read(path, "bytes") for path in contents} == contents


def carries_on(server, sandbox, contents):
    contents |= upload_ten(sandbox, "after")
    sandbox.pause()
    sandbox.connect(timeout=LONG)
    snapshot = sandbox.create_snapshot().snapshot_id
    check_on_disk(sandbox, contents)
    assert sandbox.delete_snapshot(snapshot, **server.options)
    sandbox.set_timeout(1)
    eventually(lambda: sandbox.sandbox_id not in ledger.states(server))


def log_of(server, sandbox):
    path, key = f"/v2/sandboxes/{sandbox.sandbox_id}/logs", {"X-API-Key": server.other_team}
    return server.api.get(path, headers=key).text


def test_a_neighbour_that_fills_the_disk_costs_the_others_nothing(small, pair):
    contents = upload_ten(pair.b, "before")
    with quick_to_fill(small):
        disks.fill_from_inside(pair.a)
        eventually(lambda: "nearly full" in log_of(small, pair.a))
        with pytest.raises(NotEnoughSpaceException):
            pair.a.files.write("refused", bytes(2**20))
        contents |= upload_ten(pair.b, "during")
        pair.b.pause()
        pair.b.connect(timeout=LONG)
        pair.b.pause(keep_memory=False)

        pair.a.commands.run("rm filler", timeout=LONG)
        eventually(lambda: "room for it again" in log_of(small, pair.a), 60)
    pair.b.connect(timeout=LONG)
    check_on_disk(pair.a, upload_ten(pair.a, "own"))
    carries_on(small, pair.b, contents)


def test_another_program_that_fills_the_disk_costs_sandboxes_nothing(small, pair):
    contents = upload_ten(pair.b, "before")
    with disks.filled(small.host, small.directory):
        contents |= upload_ten(pair.b, "during")
        pair.b.pause()
        small.stop("KILL")
        small.start()
        pair.b.connect(timeout=LONG)
        check_on_disk(pair.b, contents)
    carries_on(small, pair.b, contents)


@pytest.mark.slow
def test_the_disk_is_guarded_while_no_server_runs(small, pair):
    """A container's `dd` fails. A microVM is held, and its `dd` goes on once there is room."""
    filling = "yes 0123456789abcde | dd of=filler bs=1M count=300 iflag=fullblock"
    contents = upload_ten(pair.b, "before")
    with disks.cramped_to(small, 100), contextlib.ExitStack() as afterwards:
        used = disks.used_mb(small.host, small.store)
        script = f"sleep 2; ({filling}) &> /dev/shm/said; touch /dev/shm/ended"
        pair.a.commands.run(script, background=True, timeout=0)
        small.stop("KILL")
        afterwards.callback(small.start)
        eventually(lambda: has_begun_writing(small, pair.a, used), LONG)
        eventually(lambda: has_stopped_writing(small, pair.a), LONG)
        assert disks.used_mb(small.host, small.store) < used + 200
    eventually(lambda: has_ended(pair.a), LONG)
    size = int(pair.a.commands.run("stat -c %s filler", timeout=LONG).stdout)
    assert f"{size} bytes" in pair.a.files.read("/dev/shm/said")

    check_on_disk(pair.b, contents)
    pair.a.pause(keep_memory=False)
    pair.a.connect(timeout=LONG)
    whole = hashlib.md5((b"0123456789abcde\n" * (size // 16 + 1))[:size]).hexdigest()
    assert whole in pair.a.commands.run("md5sum filler", timeout=LONG).stdout


def has_begun_writing(server, sandbox, used_mb):
    if server.runtime == "container":
        agent = server.machine_pid(sandbox)
        server.host.sh(f"sync -f /proc/{agent}/root")
    return disks.used_mb(server.host, server.store) > used_mb + 20


def has_stopped_writing(server, sandbox):
    disk = f"{server.store}/sandboxes/{sandbox.sandbox_id}/disk.ext4"
    seconds = 1 if server.runtime == "container" else 30
    sizes = server.host.sh(f"stat -c %b {disk}; sleep {seconds}; stat -c %b {disk}")
    return len(set(sizes.split())) == 1


def has_ended(sandbox):
    with contextlib.suppress(SandboxException):  # It may be held for a moment.
        return sandbox.files.exists("/dev/shm/ended")


@pytest.mark.slow
def test_a_writer_that_no_cap_stops_is_held_and_still_expires(small, pair):
    """Its own file system has set the blocks aside already, so it refuses none of the writes."""
    contents = upload_ten(pair.b, "before")
    filling = "fallocate -l 5G filler && dd if=/dev/zero of=filler bs=1M count=5K conv=notrunc"
    with quick_to_fill(small):
        with pytest.raises(SandboxException, match="held still"):
            pair.a.commands.run(filling, timeout=LONG)
        assert "held still" in log_of(small, pair.a)
        with pytest.raises(NotEnoughSpaceException, match="held still"):
            pair.a.files.write("refused", "text")
        with pytest.raises(SandboxException, match="507: not enough disk space"):
            pair.a.create_snapshot()
        contents |= upload_ten(pair.b, "during")

        pair.a.set_timeout(1)
        eventually(lambda: "reached its deadline" in log_of(small, pair.a))
        eventually(lambda: small.host.run(f"test -e {small.store}/*/{pair.a.sandbox_id}")[0], LONG)
    eventually(lambda: disks.used_mb(small.host, small.store) < IDLE_MB, 60)
    carries_on(small, pair.b, contents)


def test_uploads_that_only_trickle_take_no_room_from_others(small, pair, create):
    target = f"/v1/volumes/{(files := Files(small)).name}/content?path="
    head = f"Host: a\r\nX-API-Key: {small.env['E2B_API_KEY']}\r\nContent-Length: 2\r\n\r\n"
    with contextlib.ExitStack() as held:
        address = small.host.address, small.port
        uploads = [held.enter_context(socket.create_connection(address, 240)) for _ in range(100)]
        for number, each in enumerate(uploads):
            each.sendall(f"PUT {target}{number} HTTP/1.1\r\n{head}a".encode())
        check_on_disk(other := create(small, api_key=small.other_team), upload_ten(other, "new"))
        for each in uploads:
            each.sendall(b"b")
        assert {each.recv(11) for each in uploads} == {b"HTTP/1.1 20"}
    assert files.read_file("/99") == "ab"
    assert small.api.delete(f"/v1/volumes/{files.name}").is_success


def test_deleted_files_give_their_room_back(small, pair):
    host, sandbox = small.host, pair.b
    contents, before = upload_ten(sandbox, "kept"), disks.used_mb(host, small.store)
    # The store's own figure may fall meanwhile, as what other tests deleted gives its room back.
    own = disks.size_mb(host, disk := f"{small.store}/sandboxes/{sandbox.sandbox_id}/disk.ext4")
    writing = "dd if=/dev/zero of=large bs=1M count=100 conv=fsync"
    sandbox.commands.run(writing, timeout=LONG)
    assert disks.size_mb(host, disk) > own + 95
    sandbox.commands.run("rm large", timeout=LONG)
    eventually(lambda: disks.size_mb(host, disk) < own + 15, 60)
    eventually(lambda: disks.used_mb(host, small.store) < before + 15, 60)

    before = disks.size_mb(host, disk)
    sandbox.commands.run(f"{writing} && rm large", timeout=LONG)
    sandbox.pause(keep_memory=False)
    assert disks.size_mb(host, f"{small.store}/suspended/*/disk.ext4") < before + 10
    sandbox.connect(timeout=LONG)
    check_on_disk(sandbox, contents)


@pytest.mark.slow
def test_trimming_a_fragmented_disk_spares_every_file(small, pair):
    """More gaps than a microVM's kernel lists at once."""
    sandbox, digest = pair.b, "cat pieces/* | md5sum"
    making = "mkdir pieces && head -c 12M /dev/urandom | split -b 4K -d -a 4 - pieces/ && sync -f ."
    kept = sandbox.commands.run(f"{making} && rm pieces/*[02468] && {digest}", timeout=LONG).stdout
    disk = f"{small.store}/sandboxes/{sandbox.sandbox_id}/disk.ext4"
    before = disks.size_mb(small.host, disk)
    sandbox.pause(keep_memory=False)
    assert disks.size_mb(small.host, f"{small.store}/suspended/*/disk.ext4") <= before - 4
    assert sandbox.connect(timeout=LONG).commands.run(digest, timeout=LONG).stdout == kept


def test_the_guard_outweighs_other_programs(container):
    name = DataDir(Path(container.data_dir)).guard_cgroup.name
    file = f"{name}/cpu.weight" if cgroups.is_v2() else f"cpu/{name}/cpu.shares"
    eventually(
        lambda: int((cgroups.ROOT / file).read_text()) == (1000 if cgroups.is_v2() else 10_000)
    )


@pytest.mark.slow
def test_a_guard_that_dies_is_replaced_and_one_with_nothing_to_guard_ends(small):
    def guards():
        name = DataDir(Path(small.data_dir)).guard_cgroup.name
        files = f"/sys/fs/cgroup/{name}/cgroup.procs /sys/fs/cgroup/pids/{name}/cgroup.procs"
        return set(small.host.run(f"cat {files} 2> /dev/null")[1].split())

    (first,) = guards()
    small.host.sh(f"kill -9 {first}")
    eventually(lambda: guards() - {first})
    small.stop()
    eventually(lambda: not guards())
    small.start()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_500_idle_sandboxes_fit_on_a_small_disk():
    host = ThisMachine()
    with (
        disks.small_disk(host, "3G", "ext4"),
        serving(host, "container") as server,
        concurrent.futures.ThreadPoolExecutor(4) as threads,
    ):
        server.space("quotas", "set", "default", "--running", "None")
        sandboxes = list(threads.map(lambda _: server.create(), range(500)))
        print(f"The store holds {disks.used_mb(host, f'{server.data_dir}/store')} MiB.")
        contents = upload_ten(sandboxes[1], "before")
        disks.fill_from_inside(sandboxes[0])
        contents |= upload_ten(sandboxes[1], "during")
        sandboxes[0].kill()  # A boot needs more room than it has left.
        check_on_disk(sandboxes[1], contents)


@pytest.mark.slow
def test_a_volume_larger_than_the_host_is_full_before_the_host_is(small, pair, create):
    contents, files = upload_ten(pair.a, "before"), Files(small)
    files.write_file("/kept", "whole")
    writer = create(small, timeout=LONG, **files.mounted)
    with quick_to_fill(small):
        with pytest.raises(CommandExitException, match="No space left"):
            writer.commands.run("dd if=/dev/zero of=/v/filler bs=1M conv=fsync", timeout=LONG)
        with pytest.raises(VolumeException, match=r"^507"):
            files.write_file("/kept", bytes(2**28), force=True)
        contents |= upload_ten(pair.a, "during")
    writer.kill()
    files.remove("/filler")
    eventually(lambda: disks.used_mb(small.host, small.store) < IDLE_MB, 60)
    check_on_disk(pair.a, contents)
    files.write_file("/more", bytes(2**20))
    assert files.read_file("/kept") == "whole"
    small.api.delete(f"/v1/volumes/{files.name}")
