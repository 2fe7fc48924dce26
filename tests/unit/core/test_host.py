import hashlib
import io
import itertools
import os
import shutil
import tarfile

import pytest

from core.admin import setup
from core.host import ext4, linux, uids
from core.host.btrfs import Btrfs
from core.host.cache import Cache
from core.machines.firecracker import release
from core.model.errors import HostError
from core.storage.data_dir import DataDir
from core.storage.store import Store, clone


def test_the_cache_builds_once_for_each_recipe(tmp_path):
    builds = []

    def build(directory):
        builds.append(directory)
        (directory / "file").write_text(str(len(builds)))

    def get(recipe, **options):
        return Cache(tmp_path, **options).entry("thing", [recipe], build).artifact("file")

    assert get("a") == get("a") != get("b")
    assert get("a").digest == hashlib.sha256(b"1").hexdigest()
    assert get("a", refresh=True).path.read_text() == "3"


def test_a_failed_build_leaves_no_entry(tmp_path):
    def fail(directory):
        (directory / "half").touch()
        raise HostError("no network")

    with pytest.raises(HostError):
        Cache(tmp_path).entry("thing", [], fail)
    assert [path.name for path in (tmp_path / "thing").iterdir()] == ["lock"]


def test_a_release_is_unpacked_only_if_its_checksum_holds(tmp_path):
    suffix, buffer = f"{release.VERSION}-x86_64", io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in ("firecracker", "jailer"):
            member = tarfile.TarInfo(f"release-{suffix}/{name}-{suffix}")
            member.size = len(name)
            tar.addfile(member, io.BytesIO(name.encode()))
    archive = buffer.getvalue()
    with pytest.raises(HostError, match="checksum"):
        release.unpack(archive, "0" * 64, tmp_path)
    assert not list(tmp_path.iterdir())
    release.unpack(archive, hashlib.sha256(archive).hexdigest(), tmp_path)
    assert (tmp_path / "jailer").read_text() == "jailer"


def test_ranges_of_user_ids_never_overlap(tmp_path):
    try:
        firsts = sorted(uids.claim(tmp_path / str(n)) for n in range(300))
    finally:
        uids.release(tmp_path)
    assert all(b - a >= uids.RANGE for a, b in itertools.pairwise(firsts))
    assert firsts[-1] + uids.RANGE < 2**31


@pytest.fixture
def data_on_ext4(tmp_path):
    """A data directory on a disk of 10 GiB that cannot reflink."""
    (tmp_path / "disk").mkdir()
    (tmp_path / "empty").mkdir()
    ext4.create(tmp_path / "image", tmp_path / "empty", free_mb=10 * 1024)
    linux.mount_image(tmp_path / "image", tmp_path / "disk", "ext4")
    data = DataDir(tmp_path / "disk/data")
    with data.locked():
        data.adopt("container")
    yield data
    setup.destroy(data)
    linux.unmount_below(tmp_path)
    (tmp_path / "image").unlink()


def test_the_store_grows_ahead_of_need_and_leaves_room_for_records(data_on_ext4):
    store, image = Store(data_on_ext4), data_on_ext4.store_image
    assert Btrfs.at(store.path).metadata_size() >= 2**28
    sizes = [image.stat().st_size]
    while store.room.left() > 2**30:
        with (store.path / str(len(sizes))).open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, 2**29)
        store.room.grow()
        sizes.append(image.stat().st_size)
    clone(store.path / "1", store.path / "clone")

    assert len(sizes) > 12
    assert len(set(sizes)) >= 3
    assert image.stat().st_blocks * 512 >= sizes[-1]
    assert shutil.disk_usage(image).free > shutil.disk_usage(image).total / 16 * 0.99

    (store.path / "kept").write_bytes(kept := os.urandom(2**20))
    for number in range(1, len(sizes)):
        (store.path / str(number)).unlink()
    (store.path / "clone").unlink()
    store.room.commit()
    store.room.shrink()
    assert image.stat().st_size == sizes[-1] - 2 * 2**30
    linux.unmount(store.path)
    assert (Store(data_on_ext4).path / "kept").read_bytes() == kept


def test_a_data_directory_keeps_its_runtime_and_its_one_server(tmp_path):
    data = DataDir(tmp_path)
    with data.locked():
        data.adopt("firecracker")
        with pytest.raises(HostError, match="belongs to the firecracker runtime"):
            data.adopt("container")
        with pytest.raises(HostError, match="A server is running"):
            setup.destroy(data)


def test_a_directory_of_other_files_is_neither_used_nor_destroyed(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(HostError, match="holds other files"):
        DataDir(tmp_path).adopt("container")
    with pytest.raises(HostError, match="left alone"):
        setup.destroy(DataDir(tmp_path))
    assert (tmp_path / "thesis.txt").read_text() == "years of work"
