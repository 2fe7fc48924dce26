"""Volumes on one server: hostile guests, limits, crashes, and what E2B does not have."""

import contextlib
import os
import sqlite3
import time

import httpx
import pytest
from e2b import CommandExitException, SandboxException, VolumeException

from tests.harness import backups, guests, native, volumes
from tests.harness.marks import slow_on_firecracker, slow_unless_plain
from tests.harness.native import ok, refusal
from tests.harness.servers import eventually
from tests.harness.volumes import Files

MIB = 2**20


def exists(server, files):
    return server.host.run(f"test -e {server.data_dir}/store/volumes/{files.id}")[0] == 0


def file_servers(server, sandbox):
    pids = server.pids(sandbox, "nfs-*/")
    return [p for p in pids if server.host.run(f"grep -q ganesha /proc/{p}/comm")[0] == 0]


def suspend(server, sandbox):
    ok(server.api.post(f"/v1/sandboxes/{sandbox.sandbox_id}/suspend", json={}))


@pytest.mark.parametrize(
    ("runtime", "rows"),
    [
        ("container", 100),
        pytest.param("container", 1000, marks=pytest.mark.slow),
        pytest.param("firecracker", 25, marks=pytest.mark.slow),  # A row takes the lab seconds.
    ],
)
def test_three_writers_of_one_database_through_a_suspend_and_a_crash(
    server, create, tmp_path, rows
):
    def wait_for(path):
        eventually(lambda: files.exists(path) or time.sleep(rest), 2400)

    files, rest = Files(server), 0 if server.runtime == "container" else 3  # The lab has one CPU.
    writers = {name: create(server, timeout=3000, **files.mounted) for name in "abc"}
    for name, sandbox in writers.items():
        volumes.start_writer(sandbox, name, rows)
    wait_for("/a.1")
    suspend(server, first := writers["a"])
    server.stop("KILL")
    assert server.is_suspended(first)
    server.start()
    assert not files.exists("/a.done")
    first.connect(timeout=3000)
    if server.runtime == "container":  # A suspend keeps only its files.
        volumes.start_writer(first, "a", rows)
    for name in writers:
        wait_for(f"/{name}.done")

    assert files.read_file("/errors") == ""
    (tmp_path / "db").write_bytes(files.read_file("/db", "bytes"))
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        found = db.execute("SELECT * FROM rows ORDER BY 1, 2").fetchall()
    assert found == [(name, number) for name in writers for number in range(rows)]


def test_no_path_leads_out_of_a_volume(container, create, tmp_path):
    (secret := tmp_path / "secret").write_text("the host's")
    sandbox = create(container, **(files := Files(container)).mounted)
    links = f"ln -s {secret} out; ln -s {tmp_path} dir; ln -s ../../../../../.. up; ln -s loop loop"
    odd = r"mkfifo pipe; touch $'\xff'; ln -s /proc/self/root magic"
    assert guests.run(sandbox, f"cd /v; echo -n own > own; {links}; {odd}") == ""
    assert "not permitted" in guests.run(sandbox, "mknod /v/disk b 7 0")
    assert "cross-device" in guests.run(sandbox, "ln /etc/passwd /v/passwd")

    for path in ("/out", "/dir/secret", f"/up{secret}", f"../../..{secret}", f"/magic{secret}"):
        for call in (files.read_file, lambda path: files.update_metadata(path, mode=0)):
            with pytest.raises(Exception, match="not found"):
                call(path)
        with contextlib.suppress(Exception):
            files.write_file(path, "the guest's", force=path == "/out")
    assert files.read_file("/up/own") == files.read_file("/../own") == "own"
    for path in ("/pipe", "/loop", "/", "/" + "x" * 256, "a\0b", ""):
        with pytest.raises(VolumeException, match=r"^400"):
            files.read_file(path)
    kinds = {entry.name: entry.type for entry in files.list("/", depth=10)}
    assert (kinds["pipe"], kinds["up"], kinds["\ufffd"], len(kinds)) == (
        "unknown",
        "symlink",
        "file",
        8,
    )
    files.remove("/dir")
    assert (os.listdir(tmp_path), secret.read_text()) == (["secret"], "the host's")

    guests.run(sandbox, "cd /v; ln -s own alias; mkdir -p $(printf 'd/%.0s' $(seq 1500))")
    files.write_file("/alias", "through", force=True)
    assert guests.run(sandbox, "readlink /v/alias; cat /v/own") == "own\nthrough"
    with pytest.raises(VolumeException, match=r"^413.*deep"):
        files.remove("/d")


def test_mounts_that_are_refused_leave_nothing(container, create):
    name = Files(container).name
    for words, paths in {
        "overlap '/proc'": ["/"],
        "overlap '/run/space'": ["/run"],
        "overlap '/a'": ["/a", "/a/b"],
        "no extra slash": ["/a/"],
        "16 volumes": [f"/{number}" for number in range(17)],
        "cannot be mounted at '/etc/passwd'": ["/etc/passwd"],
    }.items():
        with pytest.raises(SandboxException, match=words):
            create(container, metadata={"refused": name}, volume_mounts=dict.fromkeys(paths, name))
    assert ok(container.api.get(f"/v2/sandboxes?metadata=refused%3D{name}")) == []


def test_a_volume_is_its_teams_alone_and_its_token_ends_with_its_key(container):
    def listing(volume_id, token):
        url = f"{container.url}/volumecontent/{volume_id}/dir?path=/"
        return httpx.get(url, headers={"Authorization": f"Bearer {token}"}).status_code

    ours = Files(container)
    with native.team(container, "lodger") as other, native.operator(container) as operator:
        for route in (f"/volumes/{ours.id}", f"/v1/volumes/{ours.name}"):
            assert other.get(route).status_code == other.delete(route).status_code == 404
        copy = other.post(f"/v1/volumes/{ours.id}/clones", json={"name": "copy"})
        assert refusal(copy) == (404, "not_found")
        mounts = [{"name": ours.name, "path": "/v"}]
        assert other.post("/v1/sandboxes", json={"volumes": mounts}).status_code == 400
        theirs = ok(other.post("/volumes", json={"name": ours.name}))
        assert listing(theirs["volumeID"], theirs["token"]) == 200
        assert listing(ours.id, theirs["token"]) == 404
        assert listing(ours.id, theirs["token"].replace(theirs["volumeID"], ours.id)) == 401

        reader = {"X-API-Key": container.space("keys", "create", "--team", "lodger", "--read-only")}
        assert ok(other.get(f"/volumes/{theirs['volumeID']}", headers=reader))["token"] == ""
        content = f"/v1/volumes/{ours.name}/content?path=a"
        assert refusal(other.get(content, headers=reader)) == (403, "forbidden")

        ok(other.put(content, content=bytes(3 * MIB)))
        ok(operator.patch("/v1/quotas/lodger", json={"stored_mb": 2}))
        eventually(lambda: other.put(content, content=b"more").status_code == 429)
        assert "and volumes" in other.post("/v1/sandboxes", json={}).json()["message"]
        ok(operator.patch("/v1/quotas/lodger", json={"stored_mb": None, "volumes": 1}))
        assert refusal(other.post("/v1/volumes", json={"name": "second"})) == (429, "over_quota")

        ok(operator.delete("/v1/teams/lodger"))
        eventually(lambda: listing(theirs["volumeID"], theirs["token"]) == 401)
        eventually(lambda: "lodger" not in container.space("teams", "list"))
        assert theirs["volumeID"] not in os.listdir(f"{container.data_dir}/store/volumes")


@slow_unless_plain
def test_root_cannot_write_to_a_read_only_mount(server):
    (files := Files(server)).write_file("/file", "kept")
    mounts = [{"name": files.name, "path": "/v", "read_only": True}]
    with native.box(server.api, volumes=mounts) as box:
        assert ok(box("GET"))["volumes"] == mounts
        attempts = "mount -o remount,rw /v; mount -o remount,bind,rw /v; echo x > /v/file"
        under = "umount /v; touch /v/new"
        said = box.run(f"cat /v/file; ({attempts}; {under}) 2>&1; true", user="root")
    assert said.startswith("kept")
    assert "/v/file: Read-only file system" in said
    assert ([each.name for each in files.list("/")], files.read_file("/file")) == (["file"], "kept")


@slow_on_firecracker
def test_snapshots_and_clones_keep_the_moment_and_go_their_own_ways(server, create):
    sandbox = create(server, **(files := Files(server)).mounted)
    guests.run(sandbox, "echo -n then > /v/file")
    snapshot, clone = files.copy("snapshots"), files.copy("clones")
    guests.run(sandbox, "echo -n now > /v/file")
    clone.write_file("/file", "apart", force=True)
    with pytest.raises(VolumeException, match=r"^409.*snapshot"):
        snapshot.write_file("/new", "")
    ok(server.api.delete(f"/v1/volumes/{files.name}"))
    mounts = {"/then": snapshot.name, "/clone": clone.name, "/again": snapshot.copy("clones").name}
    said = guests.run(
        create(server, volume_mounts=mounts), "cat /{again,clone,then}/file; touch /again/a /then/a"
    )
    assert said == "thenapartthentouch: cannot touch '/then/a': Read-only file system\n"

    assert guests.run(sandbox, "cat /v/file") == "now"
    assert exists(server, files)
    sandbox.kill()
    eventually(lambda: not exists(server, files))


@slow_on_firecracker
def test_a_full_volume_refuses_writes_and_harms_nothing(server, create):
    sandbox = create(server, **(files := Files(server, size_mb=64)).mounted)
    files.write_file("/kept", "whole")
    with pytest.raises(CommandExitException, match="No space left"):
        sandbox.commands.run("dd if=/dev/zero of=/v/filler bs=1M count=200 conv=fsync", timeout=900)
    assert 64 * MIB <= files.get_info("/filler").size < 96 * MIB
    with pytest.raises(VolumeException, match=r"^507"):
        files.write_file("/kept", bytes(8 * MIB), force=True)
    assert guests.run(sandbox, "cat /v/kept > own; cat own; rm /v/filler") == "whole"
    files.write_file("/kept", bytes(8 * MIB), force=True)
    assert 8 * MIB <= files.record()["used_bytes"] < 10 * MIB


def test_an_upload_that_is_cut_short_changes_nothing(container):
    def body():
        yield bytes(MIB)
        raise InterruptedError

    (files := Files(container)).write_file("/file", "whole")
    with pytest.raises(InterruptedError):
        container.api.put(f"/v1/volumes/{files.name}/content?path=file", content=body())
    assert container.api.get(f"/v1/volumes/{files.name}/content?path=file").text == "whole"
    assert [each.name for each in files.list("/")] == ["file"]


@pytest.mark.slow
def test_a_backup_has_the_volumes_and_their_mounts(container, create):
    sandbox = create(container, **(files := Files(container)).mounted)
    guests.run(sandbox, "echo -n unflushed > /v/file")
    snapshot = files.copy("snapshots")
    with backups.scratch(container.host) as home:
        container.space("backup", str(home / "backup"))
        with backups.restored(container, home / "backup") as other:
            assert Files(other, name=snapshot.name).read_file("/file") == "unflushed"
            assert other.connect(sandbox.sandbox_id).files.read("/v/file") == "unflushed"


HOLDER = """
import fcntl, os
fcntl.flock(file := open("/v/held", "a", buffering=1), fcntl.LOCK_EX)
os.mkfifo("/tmp/lines")
while True:
    file.write(open("/tmp/lines").read())
    os.fsync(file.fileno())
"""


@pytest.mark.slow
def test_a_microvm_keeps_its_open_files_and_the_locks_that_nobody_else_can_have_had(
    firecracker, create
):
    def write(line):
        guests.run(sandbox, f"until test -p /tmp/lines; do sleep 1; done; echo {line} > /tmp/lines")
        eventually(lambda: files.read_file("/held").endswith(f"{line}\n"), 240)

    def is_locked(sandbox):
        return guests.run(sandbox, "flock -n /v/held echo free") == ""

    server = firecracker
    sandbox = create(server, timeout=3000, **(files := Files(server)).mounted)
    sandbox.files.write("/tmp/holder.py", HOLDER)
    sandbox.commands.run("python3 /tmp/holder.py", background=True, timeout=0)
    write("first")
    suspend(server, sandbox)
    sandbox.connect(timeout=3000)
    write("resumed")
    server.stop("KILL")
    server.start()
    write("adopted")
    (pid,) = file_servers(server, sandbox)
    status = server.host.sh(f"cat /proc/{pid}/status; cut -d ' ' -f 2 /proc/{pid}/mounts")
    assert all(
        each in status for each in ("CapBnd:\t00000000000000df", "Seccomp:\t2", "THP_enabled:\t0")
    )
    assert set(status.split("\n")[-4:]) == {"/", "/run", "/volume", "/proc"}
    assert server.host.sh(f"readlink /proc/{pid}/fd/[012]").split() == ["/start", "/log", "/log"]
    assert server.host.sh(f"wc -l < /proc/{pid}/mounts") == "4"
    server.host.sh(f"kill -9 {pid}")
    write("restarted")

    assert is_locked(other := create(server, **files.mounted))
    suspend(server, sandbox)
    assert not is_locked(other)
    sandbox.connect(timeout=3000)
    assert not is_locked(other)
    assert guests.run(sandbox, "pgrep -f 'holder[.]py'; wc -l < /v/held") == "4\n"
    assert "Killed 1 of its processes" in server.sandbox_log(sandbox)
