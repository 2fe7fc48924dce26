"""The Volume API, and volumes in sandboxes."""

import datetime
import io
import uuid

import pytest
from e2b import (
    AsyncSandbox,
    AsyncVolume,
    Sandbox,
    SandboxException,
    SandboxQuery,
    Volume,
    VolumeException,
    VolumeNotFoundException,
    VolumePathNotFoundException,
)

from conformance.awaitable import Awaitable
from conformance.waiting import PATIENCE, until


@pytest.fixture
def volumes(sdk):
    return AsyncVolume if sdk is AsyncSandbox else Awaitable(Volume)


@pytest.fixture
async def volume(volumes, mine):
    """A new volume through each SDK in turn, with methods to await."""
    return await volumes.create(mine.volume_name(), request_timeout=PATIENCE)


def run(sandbox, command, **options):
    return sandbox.commands.run(command, timeout=PATIENCE, **options).stdout


async def test_a_volume_from_creation_to_destruction(volumes, volume):
    assert volume.token
    info = await volumes.get_info(volume.volume_id)
    assert (info.volume_id, info.name) == (volume.volume_id, volume.name)
    assert (volume.volume_id, volume.name) in [(v.volume_id, v.name) for v in await volumes.list()]
    await volume.write_file("/kept", "text")
    assert await (await volumes.connect(volume.volume_id)).read_file("/kept") == "text"
    for name in (volume.name, "no spaces"):
        with pytest.raises(VolumeException, match=r"^400"):
            await volumes.create(name)

    assert await volumes.destroy(volume.volume_id)
    assert not await volumes.destroy(volume.volume_id)
    for gone in (volume.volume_id, str(uuid.uuid4())):
        with pytest.raises(VolumeNotFoundException, match=f"{gone} not found"):
            await volumes.connect(gone)


async def test_writing_and_reading_files(volume):
    written = await volume.write_file("/a é.txt", "héllo")
    assert (written.name, written.path, written.type) == ("a é.txt", "/a é.txt", "file")
    assert (written.size, written.mode, written.uid, written.gid) == (6, 0o666, 9090, 9090)
    assert abs(datetime.datetime.now(datetime.UTC) - written.mtime) < datetime.timedelta(hours=1)
    assert await volume.read_file("a é.txt") == "héllo"

    data = bytes(range(256)) * 12_000
    await volume.write_file("/large", io.BytesIO(data), uid=1000, gid=1001, mode=0o640)
    found = await volume.get_info("/large")
    assert (found.size, found.mode, found.uid, found.gid) == (len(data), 0o640, 1000, 1001)
    assert await volume.read_file("/large", format="bytes") == data
    stream = await volume.read_file("/large", format="stream")
    chunks = [chunk async for chunk in stream] if hasattr(stream, "__aiter__") else stream
    assert b"".join(chunks) == data
    await volume.write_file("/empty", b"")
    assert await volume.read_file("/empty") == ""


async def test_force_replaces_a_file_and_makes_its_directories(volume):
    with pytest.raises(VolumePathNotFoundException, match="not found"):
        await volume.write_file("/a/b/file", "first")
    await volume.write_file("/a/b/file", "the first", force=True)
    with pytest.raises(VolumeException, match=r"^409"):
        await volume.write_file("/a/b/file", "second")
    assert await volume.read_file("/a/b/file") == "the first"
    await volume.write_file("/a/b/file", "third", force=True)
    assert await volume.read_file("/a/b/file") == "third"


async def test_making_listing_and_removing_directories(volume):
    assert await volume.list("/") == []
    made = await volume.make_dir("/top", uid=1000, gid=1000, mode=0o750)
    assert (made.type, made.mode, made.uid) == ("directory", 0o750, 1000)
    with pytest.raises(VolumeException, match=r"^409"):
        await volume.make_dir("/top")
    assert (await volume.make_dir("/top", force=True)).mode == 0o750
    with pytest.raises(VolumePathNotFoundException, match="not found"):
        await volume.make_dir("/top/a/b")
    assert (await volume.make_dir("/top/a/b", force=True)).mode == 0o777
    await volume.write_file("/top/file", "text")

    assert {e.path for e in await volume.list("/top")} == {"/top/a", "/top/file"}
    assert {e.name for e in await volume.list("/", depth=3)} == {"top", "a", "b", "file"}
    for refused in (
        lambda: volume.list("/", depth=11),
        lambda: volume.make_dir("/top/file/below", force=True),
        lambda: volume.remove("/"),
    ):
        with pytest.raises(VolumeException, match=r"^400"):
            await refused()
    await volume.remove("/top")
    assert not await volume.exists("/top")
    assert await volume.exists("/")


async def test_changing_an_owner_and_a_mode(volume):
    await volume.write_file("/file", "text")
    changed = await volume.update_metadata("/file", uid=1, mode=0o600)
    assert (changed.uid, changed.gid, changed.mode) == (1, 9090, 0o600)
    assert (await volume.update_metadata("/file", gid=0)).mode == 0o600
    assert (await volume.get_info("/file")).gid == 0


async def test_a_path_that_is_missing(volume):
    for call in (volume.read_file, volume.get_info, volume.list, volume.remove):
        with pytest.raises(VolumePathNotFoundException, match="not found"):
            await call("/missing")
    with pytest.raises(VolumePathNotFoundException, match="not found"):
        await volume.update_metadata("/missing", mode=0o600)


@pytest.mark.essential
def test_a_sandbox_and_the_api_share_a_volume(mine, label):
    (volume := mine.volume()).write_file("/given", "from the API")
    sandbox = mine.create(volume_mounts={"/mnt/data": volume})
    assert run(sandbox, "cd /mnt/data; cat given; echo made > made") == "from the API"
    assert volume.read_file("/made") == "made\n"
    volume.write_file("/given", "replaced", force=True)
    assert sandbox.files.read("/mnt/data/given") == "replaced"
    mounts = [{"name": volume.name, "path": "/mnt/data"}]
    assert sandbox.get_info().volume_mounts == mounts
    assert Sandbox.list(SandboxQuery(metadata=label)).next_items()[0].volume_mounts == mounts
    sandbox.kill()
    assert volume.read_file("/made") == "made\n"


def test_mounts_that_are_refused(mine):
    name = mine.volume().name
    for mounts in ({"/a": "no-such-volume"}, {"relative": name}, {"/a/../b": name}):
        with pytest.raises(SandboxException, match=r"^400"):
            mine.create(volume_mounts=mounts)
    assert mine.labelled() == []


@pytest.mark.extension
async def test_two_sandboxes_see_each_others_files_and_locks(mine):
    volume = mine.volume()
    one, other = (mine.create(volume_mounts={"/v": volume}) for _ in range(2))
    for text in ("first", "again"):
        assert run(other, "cat /v/file || true") != text
        one.files.write("/v/file", text)
        assert run(other, "cat /v/file") == text
    run(one, "cd /v; chmod 750 file; ln -s file link; mv file moved; sudo chown 7:8 moved")
    assert run(other, "cd /v; stat -c '%a %u %g' moved; readlink link; ls") == (
        "750 7 8\nfile\nlink\nmoved\n"
    )
    assert (volume.get_info("/link").type, volume.get_info("/link").target) == ("symlink", "file")
    one.files.write("/v/large", data := bytes(range(256)) * 4000)
    assert other.files.read("/v/large", format="bytes") == data

    lockf = "import fcntl; fcntl.lockf(f := open('/v/b', 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    hold = f"{lockf}; open('/v/held', 'w'); import time; time.sleep(3000)"
    one.commands.run(f'flock /v/a python3 -c "{hold}"', background=True, timeout=0)
    await until(lambda: volume.exists("/held"), "both locks to be taken")
    attempt = f'flock -n /v/a echo a; python3 -c "{lockf}" && echo b; true'
    assert run(other, attempt) == ""
    one.kill()
    assert run(other, attempt) == "a\nb\n"


def test_a_mount_lasts_through_a_pause_and_into_a_fork(mine):
    volume = mine.volume()
    sandbox = mine.create(volume_mounts={"/v": volume})
    run(sandbox, "echo before >> /v/log")
    sandbox.pause(request_timeout=PATIENCE)
    run(sandbox.connect(request_timeout=PATIENCE), "echo after >> /v/log")
    (fork,) = sandbox.fork(request_timeout=PATIENCE)
    run(fork, "echo fork >> /v/log")
    assert run(sandbox, "cat /v/log").split() == ["before", "after", "fork"]


@pytest.mark.extension
def test_a_snapshot_has_neither_a_volumes_files_nor_access_to_it(mine):
    volume, another = mine.volume(), mine.volume()
    another.write_file("/another", "")
    source = mine.create(volume_mounts={"/v": volume})
    run(source, "echo text > /v/file; cat /v/file")
    source.commands.run("exec sleep 3000 < /v/file", background=True, timeout=0)
    snapshot = mine.snapshot_of(source)
    assert run(bare := mine.create(snapshot), "ls /v; sudo touch /v/own") == ""
    assert bare.get_info().volume_mounts == []
    assert run(mine.create(snapshot, volume_mounts={"/v": another}), "ls /v") == "another\n"
    assert run(source, "ls /v") == "file\n"


@pytest.mark.extension
def test_a_deleted_volume_stays_for_the_sandbox_that_has_it(mine):
    (volume := mine.volume()).write_file("/file", "kept")
    sandbox = mine.create(volume_mounts={"/v": volume})
    sandbox.pause(keep_memory=False, request_timeout=PATIENCE)
    assert Volume.destroy(volume.volume_id)
    assert not volume.exists("/file")
    assert Volume.create(volume.name, request_timeout=PATIENCE).list("/") == []
    assert run(sandbox.connect(request_timeout=PATIENCE), "cat /v/file") == "kept"
