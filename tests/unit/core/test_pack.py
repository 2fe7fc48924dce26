"""Files as their differences from a basis, on a real btrfs."""

import contextlib
import io
import os
import random
import struct
import tempfile
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from core.host import linux, programs
from core.model.errors import Unrestorable
from core.storage import extents, pack
from core.storage.pack import Part
from core.storage.store import clone
from tests.harness.records import shares_fixtures

BLOCK = 4096
places = st.builds(
    lambda n, off: n * BLOCK + off, st.integers(0, 40), st.sampled_from([0, 1, 4095])
)
edits = st.lists(
    st.tuples(st.sampled_from(["write", "zero", "cut", "allot"]), places, places), max_size=5
)


@pytest.fixture(scope="module")
def btrfs(tmp_path_factory):
    image, directory = tmp_path_factory.mktemp("btrfs") / "image", tmp_path_factory.mktemp("mount")
    with image.open("wb") as file:
        file.truncate(2**29)
    programs.run("mkfs.btrfs", "--quiet", image)
    linux.mount_image(image, directory, "btrfs", options="nobarrier")
    yield directory
    linux.unmount(directory)
    image.unlink()


@contextlib.contextmanager
def paths(directory):
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        yield (Path(scratch, name) for name in ("basis", "file", "copy"))


def edit(path, steps):
    with linux.opened(path, os.O_RDWR | os.O_CREAT) as file:
        for kind, offset, length in steps:
            if kind == "cut":
                os.ftruncate(file, offset)
            elif kind == "allot":
                os.posix_fallocate(file, offset, length + 1)
            else:
                data = bytes(length) if kind == "zero" else random.Random(offset).randbytes(length)
                os.pwrite(file, data, offset)


def packed(*parts):
    pack.write(parts, sink := io.BytesIO())
    return sink.getvalue()


def unpack(content, *parts):
    pack.read(io.BytesIO(content), parts, lambda: None)


@shares_fixtures
@given(first=edits, then=edits, kinship=st.sampled_from(["reflink", "stranger", "none"]))
def test_any_file_comes_back_whole(btrfs, first, then, kinship):
    with paths(btrfs) as (basis, file, copy):
        edit(basis, first)
        if kinship == "reflink":
            clone(basis, file)
        edit(file, then)
        old, base = basis.read_bytes(), None if kinship == "none" else basis
        unpack(packed(Part(file, base)), Part(copy, base))
        assert copy.read_bytes() == file.read_bytes()
        assert basis.read_bytes() == old


def test_only_what_changed_is_read_and_stored_however_many_extents_there_are(btrfs):
    with paths(btrfs) as (basis, file, copy):
        edit(basis, [*(("write", 2 * n * BLOCK, BLOCK) for n in range(1500)), ("cut", 2**40, 0)])
        clone(basis, file)
        changed = [range(offset, offset + BLOCK) for offset in (BLOCK, 2900 * BLOCK, 2**39)]
        edit(file, [("write", span.start + 1, BLOCK - 1) for span in changed])
        with linux.opened(file) as ours, linux.opened(basis) as theirs:
            assert list(extents.unshared(ours, theirs, 2**40)) == changed
        content = packed(Part(file, basis))
        assert len(content) < 4 * BLOCK
        unpack(content, Part(copy, basis))
        with linux.opened(file) as ours, linux.opened(copy) as theirs:
            for start in (0, 2**39):
                assert os.pread(ours, 3000 * BLOCK, start) == os.pread(theirs, 3000 * BLOCK, start)


@shares_fixtures
@given(st.data())
def test_a_pack_that_is_cut_short_or_changed_is_refused_or_right(btrfs, data):
    with paths(btrfs) as (_, file, copy):
        edit(file, [("write", 0, 20), ("write", 9 * BLOCK, 20)])
        content = bytearray(packed(Part(file)))
        place = data.draw(st.integers(0, len(content) - 1))
        if data.draw(st.booleans()):
            del content[place:]
        else:
            content[place] ^= 1 << data.draw(st.integers(0, 7))
        with contextlib.suppress(Unrestorable):
            unpack(content, Part(copy))
            assert copy.read_bytes() == file.read_bytes()


@pytest.mark.parametrize(("size", "offset"), [(2**63 - 1, 0), (10, 2**63 - 1), (10, 10)])
def test_a_size_or_a_place_that_cannot_be_is_damage(btrfs, size, offset):
    runs = struct.pack("<QQI?QI?", size, offset, 1, True, 0, 0, False)
    with paths(btrfs) as (_, _, copy), pytest.raises(Unrestorable):
        unpack(pack.FORMAT + zstandard.compress(runs), Part(copy))
