"""File systems that a test may fill, and ways to fill them."""

import contextlib
import shlex

from e2b import CommandExitException

_TAKE_ROOM = """
import os, pathlib, sys
from core.storage.data_dir import DataDir
from core.storage.room import Room
data, left = DataDir(pathlib.Path(sys.argv[1])), int(sys.argv[2]) << 20
room = Room(data, data.cgroup)

def take(name, size):
    with open(data.store / name, "ab") as file:
        os.posix_fallocate(file.fileno(), file.tell(), size)
    room.grow()
    room.commit()
    return size

def take_down_to(name, level):
    taken = 0
    while (extra := room.level().room - level) > 2**21:
        taken += take(name, extra // 2)
    return taken

room.commit()
take_down_to("filler", left)
# The room can rise as btrfs fills, when space that was kept for metadata becomes a data chunk.
# A trial shows by how much it would.
lowest = min(left, -2**25)
if trial := take_down_to("trial", lowest):
    os.unlink(data.store / "trial")
    room.commit()
    if (rise := trial - (left - lowest)) > 0:
        take("filler", rise)
"""


@contextlib.contextmanager
def small_disk(host, size, kind="btrfs"):
    """Makes a file system the place for `host`'s next server."""
    usual, directory = host.scratch, host.sh(f"mktemp -d {host.scratch}/space-test-XXXXXX")
    image = f"{directory}.{kind}"
    host.sh(f"truncate -s {size} {image} && mkfs.{kind} -q {image} && mount {image} {directory}")
    host.scratch = directory
    try:
        yield directory
    finally:
        host.scratch = usual
        host.sh(f"umount --lazy {directory} && rmdir {directory} && rm {image}")


@contextlib.contextmanager
def filled(host, directory, leaving_mb=0):
    """By another program on the host. With nothing to leave, that writes until it fails."""
    free_mb = int(host.sh(f"sync -f {directory}; df -m --output=avail {directory} | tail -1"))
    filler = f"{directory}/filler-{leaving_mb}"
    if leaving_mb:
        host.sh(f"fallocate -l {free_mb - leaving_mb}M {filler}")
    else:
        for size in ("64K", "4K"):  # btrfs refuses a write whole, so the first leaves some blocks.
            fill = f"dd if=/dev/zero of={filler} bs={size} oflag=append conv=notrunc"
            assert "No space left" in host.run(fill)[1]
    try:
        host.sh(f"sync -f {directory}")
        yield
    finally:
        host.sh(f"rm {filler} && sync -f {directory}")


@contextlib.contextmanager
def cramped_to(server, room_mb):
    """Leaves the server that much room, as its snapshots might. Under 0 is in the reserve."""
    host, store = server.host, f"{server.data_dir}/store"
    try:
        host.sh(f"{host.python} -c {shlex.join([_TAKE_ROOM, server.data_dir, str(room_mb)])}")
        yield
    finally:
        host.sh(f"rm {store}/filler && sync -f {store}")


def fill_from_inside(sandbox):
    """Writes the file `filler` until that fails."""
    try:
        sandbox.commands.run("dd if=/dev/zero of=filler bs=1M", timeout=1800)
    except CommandExitException as refusal:
        said = refusal.stderr
    assert "No space left on device" in said


def used_mb(host, directory):
    return int(host.sh(f"sync -f {directory}; df -m --output=used {directory} | tail -1"))


def size_mb(host, file):
    return int(host.sh(f"du -m {file}").split()[0])
