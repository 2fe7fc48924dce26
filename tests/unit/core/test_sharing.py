"""Shared blocks through an archive, on a real btrfs."""

import os
import random
import shutil

import pytest

from core.host import linux, programs
from core.model.errors import HostError
from core.storage import sharing
from core.storage.store import clone

BLOCK = 4096


@pytest.fixture
def btrfs(tmp_path):
    (directory := tmp_path / "disk").mkdir()
    with (image := tmp_path / "image").open("wb") as file:
        file.truncate(2**29)
    programs.run("mkfs.btrfs", "--quiet", image)
    linux.mount_image(image, directory, "btrfs", options="nobarrier")
    yield directory
    linux.unmount(directory)


def family(directory, dice):
    """Clones of clones, each changed here and there. Returns the bytes that were ever written."""
    directory.mkdir()
    (directory / "0").write_bytes(first := dice.randbytes(dice.randrange(2**20, 2**21)))
    written = len(first)
    for number in range(1, 12):
        clone(directory / str(dice.randrange(number)), path := directory / str(number))
        with linux.opened(path, os.O_WRONLY) as file:
            for _ in range(dice.randrange(6)):
                offset, length = dice.randrange(600) * BLOCK, dice.randrange(1, 9) * BLOCK
                if dice.random() < 0.7:
                    written += os.pwrite(file, dice.randbytes(length), offset) + BLOCK
                else:
                    linux.punch_hole(file, range(offset, offset + length))
        os.utime(path, ns=(0, number))
    os.link(directory / "5", directory / "link")
    return written


def described(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in directory.iterdir()}


@pytest.mark.parametrize("seed", range(5))
def test_each_block_travels_once_and_every_file_comes_back(btrfs, seed):
    written = family(btrfs / "live", random.Random(seed))
    before = described(btrfs / "live")
    shutil.copytree(btrfs / "live", btrfs / "copy", copy_function=os.link)
    sharing.take_apart(btrfs / "copy")
    assert described(btrfs / "live") == before

    programs.run("cp", "--archive", "--reflink=never", btrfs / "copy", btrfs / "restored")
    unpacked = int(programs.run("du", "-sB1", btrfs / "restored").split()[0])
    assert unpacked < written + 2**17  # The list, and each file's last block.
    sharing.put_together(btrfs / "restored")
    assert described(btrfs / "restored") == before
    assert (btrfs / "restored/link").samefile(btrfs / "restored/5")


@pytest.mark.parametrize(
    "text", ["", '{"files": ["../x"], "reflinks": []}', '{"files": [], "reflinks": [[0,0,0,0,0]]}']
)
def test_a_damaged_list_is_refused(tmp_path, text):
    (tmp_path / "shared-blocks.json").write_text(text)
    with pytest.raises(HostError, match="damaged"):
        sharing.put_together(tmp_path)
