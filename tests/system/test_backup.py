"""`space backup`, and `space restore` into an empty directory."""

import concurrent.futures
import contextlib
import datetime
import json
import operator
import os
import shutil
import signal
import subprocess
import threading
import time
import types
from pathlib import Path

import pytest
from e2b import Sandbox, Secret

from core.admin import archive as archive_format
from core.admin import backup_key
from core.model.sandbox import SALVAGE_RETENTION
from tests.harness import counter, disks
from tests.harness.backups import restored, scratch
from tests.harness.guests import curl, header_rule, only
from tests.harness.hosts import ThisMachine
from tests.harness.servers import eventually, serving

HERE = ThisMachine()


@contextlib.contextmanager
def churning(server):
    """Takes sandboxes, each with a file, through every change of state until the block ends."""

    def churn():
        while not enough.is_set():
            sandbox = Sandbox.create("seed", **server.options)
            snapshot = sandbox.create_snapshot()
            sandbox.pause(keep_memory=False)
            sandbox.connect()
            Sandbox.delete_snapshot(snapshot.snapshot_id, **server.options)
            sandbox.kill()

    enough = threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        workers = [threads.submit(churn) for _ in range(3)]
        try:
            yield
        finally:
            enough.set()
        for worker in workers:
            worker.result()


@pytest.fixture(scope="module")
def saved(internet):
    """A server that has some of everything, and a backup that was made while it was busy."""
    with serving(HERE, "container", "--tls", "local") as server, scratch(HERE) as home:
        zoo_key = server.space("keys", "create", "--team", "zoo")
        server.space("quotas", "set", "zoo", "--running", "7")
        Secret.create("token", "sesame", **server.options)
        rules = header_rule("x.a.test", Authorization=Secret.fill("token"))
        network = only("x.a.test", rules=rules)
        sandboxes = {state: server.create(network=network) for state in ("run", "freeze", "stop")}
        for state, sandbox in sandboxes.items():
            sandbox.commands.run(f"echo kept > kept; echo {state} > state")
        sandboxes["run"].commands.run("head -c 64M /dev/urandom > shared")
        sandboxes["run"].create_snapshot("seed")
        sandboxes["run"].commands.run("dd if=/dev/urandom of=deleted bs=1M count=64 conv=fsync")
        sandboxes["freeze"].pause()
        sandboxes["stop"].pause(keep_memory=False)
        archive = home / "backup.tar.zst"
        clones = [server.create(template="seed") for _ in range(3)]
        with churning(server):
            sandboxes["run"].files.remove("deleted")
            sandboxes["run"].files.write("unflushed", "acknowledged")
            output = HERE.sh(f"umask 0; {server.command('backup', str(archive))}")
        print(output)
        assert "Leaving out" not in output
        sandboxes["run"].commands.run("echo later > state; sync -f .")
        yield types.SimpleNamespace(
            server=server,
            archive=archive,
            key=("--key-file", f"{server.data_dir}/backup-key"),
            sandboxes=sandboxes,
            clones=clones,
            zoo_key=zoo_key,
        )


def refused(*words):
    status, output = HERE.run(" ".join([HERE.space, *map(str, words)]))
    assert status == 1, output
    assert "Traceback" not in output
    return output


@contextlib.contextmanager
def under_way(sign, *words):
    """A `space` command that has got as far as making `sign()` true."""
    with subprocess.Popen([HERE.space, *words]) as process:
        try:
            eventually(sign)
            yield process
        finally:
            process.kill()


def handmade(home, script="true", **header):
    """An archive of whatever `script` makes."""
    header = json.dumps({"format": 1, "runtime": "container", "size": 0, **header})
    (content := home / "content").mkdir()
    (content / "space-backup.json").write_text(header)
    pack = "tar --zstd -cf ../handmade space-backup.json $(ls | grep -v json)"
    HERE.sh(f"cd {content} && {script} && {pack} && rm -r {content}")
    return home / "handmade"


def test_a_restored_server_has_all_that_the_first_had(saved, internet):
    first = saved.server
    assert saved.archive.stat().st_mode & 0o777 == 0o600
    assert os.listdir(f"{first.data_dir}/store/backup") == []
    with restored(first, saved.archive) as second:
        # Five or more disks share 64 MiB, and as much again was deleted.
        blobs = disks.size_mb(HERE, f"-s {second.data_dir}/store/blobs")
        assert disks.used_mb(HERE, f"{second.data_dir}/store") < blobs + 110
        assert second.env["E2B_API_KEY"] == first.env["E2B_API_KEY"]
        for listing in ("teams", "quotas", "secrets"):
            assert second.space(listing, "list") == first.space(listing, "list")
        keys = (json.loads(each.space("keys", "list", "--json")) for each in (first, second))
        assert operator.eq(*([key | {"last_used_at": None} for key in each] for each in keys))
        assert second.api.get("/v2/sandboxes", headers={"X-API-Key": saved.zoo_key}).json() == []
        key_files = "cd {} && stat -c '%a %n' *-key* *.pem && sha256sum *-key* *.pem"
        assert HERE.sh(key_files.format(second.data_dir)) == HERE.sh(
            key_files.format(first.data_dir)
        )

        # Also those that were in the middle of a change.
        listed = second.api.get("/v2/sandboxes").json()
        assert {each["state"] for each in listed} == {"paused"}
        for each in listed:
            sandbox = Sandbox.connect(each["sandboxID"], **second.options)
            assert sandbox.files.read("kept") == "kept\n"
        snapshots = Sandbox.list_snapshots(**second.options).next_items()
        for name in ("seed", *(snapshot.snapshot_id for snapshot in snapshots)):
            assert second.create(template=name).files.read("state") == "run\n"

        running = Sandbox.connect(saved.sandboxes["run"].sandbox_id, **second.options)
        assert running.files.read("unflushed") == "acknowledged"

        for clone in saved.clones:
            copy = Sandbox.connect(clone.sandbox_id, **second.options)
            assert copy.commands.run("md5sum shared") == clone.commands.run("md5sum shared")

        for state, original in saved.sandboxes.items():
            with first.envd(original) as with_old_token:
                reply = with_old_token.get(f"{second.url}/files", params={"path": "state"})
            assert reply.text == f"{state}\n"

        internet.reset()
        curl(Sandbox.connect(original.sandbox_id, **second.options), "https://x.a.test/")
        assert [each.headers["authorization"] for each in internet.requests()] == ["sesame"]
        template = f"{second.data_dir}/store/sandboxes/{original.sandbox_id}/template.ext4"
        assert HERE.sh(f"find {second.data_dir}/store/blobs -samefile {template}")


def test_a_backup_opens_with_its_key_alone(saved, tmp_path):
    """What the server's files hold, the backup must not show, not even after decompression."""
    key_file, target = Path(saved.key[1]), ("--data-dir", tmp_path / "data")
    assert HERE.run(f"tail -n +2 {saved.archive} | zstd --test")[0] != 0
    assert "Name the backup-key file" in refused("restore", saved.archive, *target)
    for text, reason in (("0" * 64, "No key in"), ("", "is no backup key"), ("é", "is no backup")):
        (other := tmp_path / "other").write_text(text)
        assert reason in refused("restore", saved.archive, "--key-file", other, *target)

    saved.server.space("keys", "rotate-backup")
    old, new = key_file.read_text().split()
    other.write_text(f"\ufeff {old.upper()} \r\n\r\n{new}")  # As Notepad might save it.
    key = backup_key.find(other, archive_format.fingerprint_in(saved.archive))
    assert archive_format.read_header(saved.archive, key).runtime == "container"


@pytest.mark.slow
def test_a_directory_that_is_destroyed_keeps_the_key_to_its_backups():
    with serving(HERE, "container") as server, scratch(HERE) as home:
        server.space("backup", f"{home}/backup")
        server.stop()
        assert "which opens its backups" in server.space("destroy", "--yes")
        assert os.listdir(server.data_dir) == ["backup-key"]
        server.space("restore", f"{home}/backup")
        server.start()
        assert server.create().commands.run("echo back").stdout == "back\n"


@pytest.mark.slow
def test_a_restore_deletes_no_sandbox_however_old_the_backup(saved):
    ids = [sandbox.sandbox_id for sandbox in saved.sandboxes.values()]
    long_ago = "ends_at = 1, expires_at = iif(state = 'running', NULL, 2)"
    with restored(saved.server, saved.archive, f"UPDATE sandboxes SET {long_ago}") as second:
        for sandbox_id in ids:
            info = second.api.get(f"/sandboxes/{sandbox_id}").json()
            assert info["state"] == "paused"
            expires_at = datetime.datetime.fromisoformat(info["expiresAt"]).timestamp()
            assert expires_at == pytest.approx(time.time() + SALVAGE_RETENTION, abs=300)
            assert second.connect(sandbox_id).files.read("kept") == "kept\n"


@pytest.mark.slow
def test_a_directory_that_no_server_has_open_can_be_backed_up_despite_a_loss():
    with serving(HERE, "container") as first, scratch(HERE) as home:
        whole, lost = first.create(), first.create()
        whole.files.write("kept", "kept")
        for sandbox in (whole, lost):
            sandbox.pause(keep_memory=False)
        first.stop()
        shutil.rmtree(f"{first.data_dir}/store/suspended/{lost.sandbox_id}")
        HERE.run(f"umount -R {first.data_dir}/store")  # As after a reboot, if it is an image.
        assert f"suspended/{lost.sandbox_id}" in first.space("backup", f"{home}/backup")
        with restored(first, home / "backup") as second:
            assert Sandbox.connect(whole.sandbox_id, **second.options).files.read("kept") == "kept"


@pytest.mark.slow
def test_a_backup_that_cannot_be_made_leaves_no_file(saved, tmp_path):
    data, before = ("--data-dir", saved.server.data_dir), saved.archive.stat()
    assert "exists" in refused("backup", saved.archive, *data)
    assert saved.archive.stat().st_mtime_ns == before.st_mtime_ns
    assert "no directory" in refused("backup", tmp_path / "absent/file", *data)
    assert "outside it" in refused("backup", f"{saved.server.data_dir}/file", *data)
    assert "No server has used" in refused("backup", tmp_path / "file", "--data-dir", tmp_path)
    HERE.sh(f"mount -t tmpfs -o size=1M small {tmp_path}")
    try:
        assert "No space left" in refused("backup", tmp_path / "file", *data)
        assert os.listdir(tmp_path) == []
    finally:
        HERE.sh(f"umount {tmp_path}")


@pytest.mark.slow
def test_backups_take_turns_and_clear_up_after_each_other(saved, tmp_path):
    data, draft = ("--data-dir", saved.server.data_dir), tmp_path / "file.partial"
    command = ("backup", tmp_path / "file", *data)
    workspace = Path(saved.server.data_dir, "store/backup")
    with under_way(lambda: draft.exists() and draft.stat().st_size, *command) as killed:
        killed.send_signal(signal.SIGSTOP)
        assert "Another backup" in refused("backup", tmp_path / "other", *data)
    assert os.listdir(tmp_path) == [draft.name]
    assert os.listdir(workspace)

    draft.unlink()
    with under_way(lambda: draft.exists() and draft.stat().st_size, *command) as interrupted:
        interrupted.terminate()
        assert interrupted.wait() != 0
    assert os.listdir(tmp_path) == os.listdir(workspace) == []


def cut_short(archive, home):
    HERE.sh(f"head -c 5M {archive} > {home}/bad")
    return home / "bad"


def with_one_bit_flipped(archive, home):
    """Random bytes are stored as they are, so only the checksum can tell."""
    file = handmade(home, "head -c 1M /dev/urandom > token-keys")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    return file


def encrypted_with_one_bit_flipped(archive, home):
    shutil.copy(archive, file := home / "bad")
    with file.open("r+b") as opened:
        byte = os.pread(opened.fileno(), 1, middle := archive.stat().st_size // 2)
        os.pwrite(opened.fileno(), bytes([byte[0] ^ 1]), middle)
    return file


def another_archive(archive, home):
    HERE.sh(f"cd {home} && touch file && tar --zstd -cf bad file")
    return home / "bad"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (cut_short, "damaged or cut short"),
        (with_one_bit_flipped, "damaged or cut short"),
        (encrypted_with_one_bit_flipped, "damaged or cut short"),
        (another_archive, "not from `space backup`"),
        (lambda _, home: __file__, "not from `space backup`"),
        (lambda _, home: "/dev/null", "not from `space backup`"),
        (lambda _, home: home / "absent", "No such file"),
        (lambda _, home: handmade(home, format=3, size="anything"), "later release"),
        (lambda _, home: handmade(home, "mkdir records; seq 999 > records/space.db"), "damaged"),
    ],
)
def test_a_bad_archive_is_refused_and_leaves_nothing(saved, tmp_path, make, reason):
    file = make(saved.archive, tmp_path)
    assert reason in refused("restore", file, *saved.key, "--data-dir", tmp_path / "new/data")
    assert not (tmp_path / "new").exists()
    assert str(tmp_path) not in Path("/proc/thread-self/mountinfo").read_text()


@pytest.mark.slow
def test_a_restore_that_has_no_room_leaves_the_directory_as_it_was(saved, tmp_path):
    understated = handmade(tmp_path, "head -c 150M /dev/zero > token-keys")
    with disks.small_disk(ThisMachine(), "120M") as directory:
        ((disk := Path(directory)) / "lost+found").mkdir()
        mode = disk.stat().st_mode
        for archive, dedicated, reason in (
            (saved.archive, "off", "has room for"),
            (saved.archive, "on", "has room for"),
            (understated, "on", "No space left"),
        ):
            flags = (*saved.key, "--data-dir", disk, "--dedicated-disk", dedicated)
            assert reason in refused("restore", archive, *flags)
            assert (os.listdir(disk), disk.stat().st_mode) == (["lost+found"], mode)


@pytest.mark.slow
def test_a_restore_overwrites_nothing(saved, tmp_path):
    (tmp_path / "mine").touch()
    assert "holds other files" in refused(
        "restore", saved.archive, *saved.key, "--data-dir", tmp_path
    )
    assert os.listdir(tmp_path) == ["mine"]
    used = saved.server.data_dir
    assert "A server has used" in refused("restore", saved.archive, *saved.key, "--data-dir", used)
    assert saved.sandboxes["run"].files.read("kept") == "kept\n"


@pytest.mark.slow
def test_a_restore_that_was_killed_is_never_served(saved, tmp_path):
    data = ("--data-dir", tmp_path / "data")
    restore = ("restore", str(saved.archive), *saved.key)
    with under_way((tmp_path / "data/records/space.db").exists, *restore, *data):
        pass
    try:
        serve = "serve --runtime container --listen 127.0.0.1:0"
        for command in (serve, "keys list", " ".join(restore)):
            assert "has not finished" in refused(command, *data)
    finally:
        HERE.sh(f"{HERE.space} destroy --yes --data-dir {tmp_path}/data")
    assert os.listdir(tmp_path) == []


@pytest.mark.slow
def test_the_store_grows_to_take_a_large_backup():
    with scratch(HERE) as home:
        archive = handmade(home, "mkdir store && truncate -s 5G store/zeros")
        try:
            HERE.sh(f"{HERE.space} restore {archive} --data-dir {home}/data")
            assert (home / "data/store/zeros").stat().st_blocks * 512 >= 5 * 2**30
        finally:
            HERE.sh(f"{HERE.space} destroy --yes --data-dir {home}/data")


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_suspended_microvm_carries_on_counting_after_a_restore(firecracker, create):
    sandbox = create(firecracker)
    counter.start(sandbox)
    assert counter.add(sandbox, 41) == 41
    sandbox.pause()
    running = create(firecracker)
    eventually(lambda: firecracker.is_suspended(sandbox), seconds=240)
    with scratch(firecracker.host) as home:
        running.files.write("unflushed", "acknowledged")
        print(firecracker.space("backup", f"{home}/backup"))
        with restored(firecracker, home / "backup") as second:
            assert counter.add(Sandbox.connect(sandbox.sandbox_id, **second.options), 1) == 42
            assert second.connect(running.sandbox_id).files.read("unflushed") == "acknowledged"
