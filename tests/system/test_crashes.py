"""The server is killed after each step of each change."""

import itertools
import shlex
from pathlib import Path

import pytest

from core.storage.data_dir import DataDir
from tests.harness import counter, ledger, native
from tests.harness.fuse import serving_with_a_fuse
from tests.harness.hosts import ThisMachine
from tests.harness.native import Box, ok
from tests.harness.servers import eventually
from tests.harness.subject import Subject

GRACE = 8
SLOW = [pytest.mark.slow, pytest.mark.timeout(3600)]
ON_BOTH = pytest.mark.parametrize("runtime", ["container", pytest.param("firecracker", marks=SLOW)])


@pytest.fixture(scope="module")
def fused_container(internet):
    with serving_with_a_fuse(ThisMachine(), "container") as fuse:
        yield fuse


@pytest.fixture(scope="module")
def fused_firecracker(firecracker_host):
    flags = ("--disk", "64MiB", "--memory", "256MiB", "--pause-grace", str(GRACE))
    with serving_with_a_fuse(firecracker_host, "firecracker", *flags) as fuse:
        yield fuse


@pytest.fixture
def fuse(request, runtime):
    fuse = request.getfixturevalue(f"fused_{runtime}")
    yield fuse
    for sandbox_id in ledger.states(fuse.server):
        fuse.server.api.delete(f"/sandboxes/{sandbox_id}")
    for snapshot in fuse.server.api.get("/snapshots").json():
        fuse.server.api.delete(f"/templates/{snapshot['snapshotID']}")
    ledger.check(fuse.server)


def crashes(fuse, action, before=lambda: None, least=3):
    """Runs `action` until it gets to its end, one step further each time. Yields its replies."""
    steps = []
    for count in itertools.count(1):
        before()
        step, reply = fuse.blow(count, action)
        print(f"Killed after {step}" if step else "Not killed", flush=True)
        assert step or reply
        assert reply in (None, True) or reply.is_success, reply.text
        ledger.check(fuse.server, seconds=120)
        yield reply
        if not step:
            break
        steps.append(step)
    assert len(steps) >= least


def generation(server, sandbox):
    program = "import sqlite3, sys; print(*next(sqlite3.connect(sys.argv[1]).execute(sys.argv[2])))"
    query = f"SELECT generation FROM sandboxes WHERE id = '{sandbox.sandbox_id}'"
    arguments = shlex.join([program, str(DataDir(Path(server.data_dir)).database), query])
    return int(server.host.sh(f"{server.host.python} -c {arguments}"))


@pytest.mark.slow
@ON_BOTH
def test_create(fuse):
    server = fuse.server

    def create():
        return server.api.post("/v2/sandboxes", json={"templateID": "base"})

    for reply in crashes(fuse, create, least=7):
        made = list(ledger.states(server))
        assert made == [reply.json()["sandboxID"]] if reply else len(made) <= 1
        for sandbox_id in made:
            with server.connect(sandbox_id) as sandbox:
                assert sandbox.commands.run("echo $E2B_SANDBOX_ID").stdout == f"{sandbox_id}\n"


@ON_BOTH
@pytest.mark.parametrize("memory", [pytest.param(True, marks=SLOW), False], ids=["memory", "files"])
def test_pause(fuse, memory):
    subject = Subject(fuse.server)
    for reply in crashes(fuse, lambda: subject.post("pause", memory=memory), subject.work):
        is_paused = ledger.states(fuse.server)[subject.id] == "paused"
        assert is_paused or not reply
        if not is_paused:
            assert counter.add(subject.sandbox, 0) == subject.count  # With no connect to help.
        subject.check_whole(rebooted=is_paused and not memory)


@pytest.mark.parametrize("runtime", [pytest.param("firecracker", marks=SLOW)])
def test_suspend(fuse):
    subject = Subject(fuse.server)

    def pause():
        subject.work()
        subject.sandbox.pause()

    def wait():  # Each request raises once the server is dead.
        return eventually(
            lambda: ledger.states(fuse.server) and fuse.server.is_suspended(subject.sandbox), 240
        )

    for _ in crashes(fuse, wait, pause, least=7):
        wait()
        subject.check_whole()


@pytest.mark.slow
@ON_BOTH
@pytest.mark.parametrize("start", ["frozen", "suspended"])
def test_resume(fuse, start, runtime):
    subject = Subject(fuse.server)
    memory = start == "frozen" or runtime == "firecracker"

    def pause():
        subject.work()
        assert subject.post("pause", memory=memory).is_success
        eventually(lambda: start == "frozen" or fuse.server.is_suspended(subject.sandbox), 240)

    for reply in crashes(fuse, lambda: subject.post("connect", timeout=3600), pause):
        assert ledger.states(fuse.server)[subject.id] == "running" or not reply
        subject.check_whole(rebooted=not memory)


@pytest.mark.slow
@ON_BOTH
def test_snapshot(fuse, runtime):
    server, subject = fuse.server, Subject(fuse.server)
    for reply in crashes(fuse, lambda: subject.post("snapshots"), subject.work, least=7):
        assert counter.add(subject.sandbox, 0) == subject.count
        taken = server.api.get("/snapshots").json()
        assert taken == [reply.json()] if reply else len(taken) <= 1
        for snapshot in taken:  # After a dump that was cut short, the next must lack no page.
            with server.create(template=snapshot["snapshotID"]) as clone:
                subject.check_files(clone)
                assert runtime == "container" or counter.add(clone, 0) == subject.count
            server.api.delete(f"/templates/{snapshot['snapshotID']}")


@pytest.mark.slow
@ON_BOTH
@pytest.mark.parametrize("start", ["running", "suspended"])
def test_rollback(fuse, start):
    server, sandbox = fuse.server, fuse.server.create()
    box = Box(server.api, sandbox.sandbox_id)
    box.run("echo old > note")
    snapshot = {"snapshot": ok(box("POST /snapshots"))["name"]}

    def work():
        box.run("echo new > note")
        if start == "suspended":
            ok(box("POST /suspend"))

    notes, last = [], 0
    for reply in crashes(fuse, lambda: box("POST /rollback", json=snapshot), work, least=4):
        is_recorded = (now := generation(server, sandbox)) > last
        assert is_recorded or not reply
        ok(box("POST /wake", json={"timeout": 3600}))
        notes.append(box.run("cat note"))
        assert notes[-1] == ("old\n" if is_recorded else "new\n")
        last = now
    assert notes[:2] == ["new\n"] * 2  # With the copy half made, and with it whole.


@pytest.mark.slow
@ON_BOTH
def test_kill(fuse):
    server = fuse.server
    with native.stream(server.api, "GET", "/v1/events") as events:
        start, first = next(events)["number"], len(server.created)

    def kill():
        return server.api.delete(f"/sandboxes/{server.created[-1]}")

    for _ in crashes(fuse, kill, server.create, least=5):
        assert ledger.states(server) == {}
    expected = [(s, state) for s in server.created[first:] for state in ("running", "deleted")]
    with native.stream(server.api, "GET", "/v1/events", after=start) as events:
        heard = itertools.islice(events, 1, len(expected) + 1)
        assert [(event["sandbox_id"], event["state"]) for event in heard] == expected
