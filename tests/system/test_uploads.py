"""An upload is kept whole or not at all, whatever else happens to its file meanwhile."""

import concurrent.futures
import contextlib
import socket

import httpx
import pytest
from e2b import FilesystemEventType, InvalidArgumentException, NotEnoughSpaceException

from tests.harness.servers import eventually

KIB, MIB = 2**10, 2**20
OCTETS = {"Content-Type": "application/octet-stream"}
OWN_DISK, OTHER_DISK = "/home/user", "/dev/shm"

on_each_disk = pytest.mark.parametrize("disk", [OWN_DISK, OTHER_DISK])


@pytest.fixture
def disk():
    return OWN_DISK


@pytest.fixture
def folder(sandbox, disk):
    yield (path := sandbox.commands.run(f"mktemp -d -p {disk}").stdout.strip())
    sandbox.files.remove(path)


@pytest.fixture
def run(sandbox, folder):
    return lambda script, user=None: sandbox.commands.run(script, cwd=folder, user=user).stdout


def upload(envd, path, content):
    envd.post("/files", params={"path": path}, content=content, headers=OCTETS).raise_for_status()


def shape(content):
    """Short enough for a failed assertion to print."""
    return {bytes([byte]): content.count(byte) for byte in b"\0ab" if byte in content}


def nameless_files(server, sandbox):
    held = server.host.run(f"ls -l /proc/{server.machine_pid(sandbox)}/fd")[1]
    return held.count(" /#") + held.count(" /.space-upload-")


@contextlib.contextmanager
def half_sent(server, envd, path, content):
    """Yields a function that sends the last byte, and returns the status."""
    headers = {**envd.headers, **OCTETS, "Content-Length": len(content)}
    head = "".join(f"{key}: {value}\r\n" for key, value in headers.items())
    with socket.create_connection((server.host.address, server.port), timeout=60) as connection:
        connection.sendall(f"POST /files?path={path} HTTP/1.1\r\n{head}\r\n".encode())
        connection.sendall(content[:-1])

        def finish():
            connection.sendall(content[-1:])
            return int(connection.recv(65536).split()[1])

        yield finish


@on_each_disk
@pytest.mark.parametrize("before", ["nothing", "a file", "two links"])
@pytest.mark.parametrize("pairs", [5, pytest.param(300, marks=pytest.mark.slow)])
def test_two_uploads_to_one_file_leave_one_of_them_whole(envd, folder, run, before, pairs):
    contents = [b"a" * 2 * MIB, b"b" * (2 * MIB - 100 * KIB)]
    paths = [f"{folder}/f", f"{folder}/twin" if before == "two links" else f"{folder}/f"]
    run("touch f; ln f twin")
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        for _ in range(pairs):
            if before == "nothing":
                envd.post("/filesystem.Filesystem/Remove", json={"path": paths[0]})
            list(threads.map(upload, [envd] * 2, paths, contents))
            left = envd.get("/files", params={"path": paths[0]}).content
            assert shape(left) in map(shape, contents)


@pytest.mark.parametrize("ending", ["finishes", "breaks off"])
def test_a_slow_upload_neither_delays_nor_harms_a_quick_one(
    container, sandbox, envd, folder, ending
):
    path, slow = f"{folder}/f", b"a" * 16 * MIB  # More than the buffers on its way hold.
    with half_sent(container, envd, path, slow) as finish:
        assert (sandbox.files.list(folder), nameless_files(container, sandbox)) == ([], 1)
        upload(envd, path, b"bb")
        assert sandbox.files.read(path) == "bb"
        if ending == "finishes":
            assert finish() == 200
    eventually(lambda: nameless_files(container, sandbox) == 0)
    expected = slow if ending == "finishes" else b"bb"
    assert shape(sandbox.files.read(path, format="bytes")) == shape(expected)


@on_each_disk
def test_a_broken_upload_through_a_dangling_symlink_leaves_nothing(container, envd, folder, run):
    run("ln -s target link")
    with half_sent(container, envd, f"{folder}/link", bytes(16 * MIB)):
        pass
    eventually(lambda: run("ls -A") == "link\n")


@on_each_disk
@pytest.mark.parametrize("size", [10, MIB])
def test_a_file_keeps_its_place_and_a_new_one_is_like_any_other(sandbox, folder, run, size):
    run("echo old > old; chmod 750 old; ln old twin; ln -s old link; ln -s made dangling")
    run("mkdir -m 555 closed", user="root")
    inode = run("stat -c %i old")
    for name in ("link", "dangling", "closed/new", "a/b/new"):
        sandbox.files.write(f"{folder}/{name}", b"a" * size, metadata={"by": name})
        assert sandbox.files.get_info(f"{folder}/{name}").metadata == {"by": name}
    assert run("stat -c %i old; readlink link dangling") == f"{inode}old\nmade\n"
    described = run("stat -c '%a %U %h %s' twin made closed/new a/b/new").splitlines()
    assert described == [f"750 user 2 {size}", *[f"644 user 1 {size}"] * 3]


def test_a_large_new_file_inherits_its_directorys_default_acl(sandbox, folder, run):
    everyone_may_write = "02000000" + "".join(f"{tag}000600ffffffff" for tag in ("01", "04", "20"))
    acl = f"'system.posix_acl_default', bytes.fromhex('{everyone_may_write}')"
    run(f"python3 -c \"import os; os.setxattr('.', {acl})\"")
    sandbox.files.write(f"{folder}/f", bytes(MIB))
    names = "python3 -c \"import os; print(os.stat('f').st_mode == os.stat('small').st_mode)\""
    sandbox.files.write(f"{folder}/small", "x")
    assert run(names) == "True\n"


@pytest.mark.parametrize("size", [1, MIB])
def test_watchers_see_the_same_events_at_any_size(sandbox, folder, size):
    kinds = FilesystemEventType
    watcher = sandbox.files.watch_dir(folder)
    for expected in ([kinds.CREATE, kinds.CHMOD, kinds.WRITE], [kinds.CHMOD, kinds.WRITE]):
        sandbox.files.write(f"{folder}/f", bytes(size))
        seen = [(event.type, event.name) for event in watcher.get_new_events()]
        assert seen == [(kind, "f") for kind in expected]
    watcher.stop()


def test_a_process_that_follows_a_file_gets_what_an_upload_adds(sandbox, folder):
    sandbox.files.write(f"{folder}/log", "one\n")
    follower = sandbox.commands.run("exec tail -f log", cwd=folder, background=True)
    output = iter(follower)
    assert next(output)[0] == "one\n"
    sandbox.files.write(f"{folder}/log", "one\ntwo\n")
    assert next(output)[0] == "two\n"
    follower.kill()


def test_a_file_in_proc_takes_an_upload(sandbox):
    sleeper = sandbox.commands.run("exec sleep 600", background=True)
    sandbox.files.write(path := f"/proc/{sleeper.pid}/oom_score_adj", "987")
    assert sandbox.files.read(path) == "987\n"
    with pytest.raises(InvalidArgumentException):
        sandbox.files.write(path, "not a number")
    sleeper.kill()


@pytest.mark.parametrize("disk", [OTHER_DISK])  # The upload is received, and then finds no room.
@pytest.mark.parametrize("length", ["9", "8M"], ids=["short", "sparse"])
def test_an_overwrite_without_room_changes_nothing(sandbox, folder, run, length):
    run(f"echo precious > f; truncate -s {length} f; chmod 4755 f", user="root")
    run("fallocate -l $(($(df -B1 --output=avail . | tail -1) - 2**20)) filler")
    describe = "stat -c '%a %U %s %y' f; sha256sum f"
    before = run(describe)
    for name in ("f", "new"):
        with pytest.raises(NotEnoughSpaceException):
            sandbox.files.write(f"{folder}/{name}", b"a" * 2 * MIB)
    assert (run(describe), run("ls -A")) == (before, "f\nfiller\n")


def test_a_draft_on_a_saved_disk_is_removed_at_the_next_boot(container, create):
    sandbox = create(container)
    sandbox.files.write(draft := "/.space-upload-0123", "half")
    sandbox.pause(mode="filesystem")
    assert not sandbox.connect().files.exists(draft)


def test_a_download_is_never_a_mix_of_two_uploads(envd, folder):
    upload(envd, path := f"{folder}/f", b"a" * 48 * MIB)
    with envd.stream("GET", "/files", params={"path": path}) as download:
        upload(envd, path, b"b" * 48 * MIB)
        received = []
        with pytest.raises(httpx.RemoteProtocolError):
            received.extend(download.iter_bytes())
    assert list(shape(b"".join(received))) == [b"a"]


@pytest.mark.slow
def test_a_fork_never_has_half_of_an_overwrite(container, create):
    sandbox, contents = create(container), [b"a" * 48 * MIB, b"b" * 48 * MIB]
    with container.envd(sandbox) as envd, concurrent.futures.ThreadPoolExecutor(1) as thread:
        upload(envd, "f", contents[1])
        for content in contents * 3:
            with half_sent(container, envd, "f", content) as finish:
                finishing = thread.submit(finish)
                (fork,) = sandbox.fork()
                assert finishing.result() == 200
            with fork:
                assert shape(fork.files.read("f", format="bytes")) in map(shape, contents)
