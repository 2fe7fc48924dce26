"""Quotas, a host that is busy, short of memory or out of disk, and clients that leave."""

import concurrent.futures
import contextlib
import fcntl
import json
import os
import signal
import socket
from pathlib import Path

import pytest
from e2b import RateLimitException, Sandbox, SandboxException

from tests.harness import counter, ledger
from tests.harness.disks import cramped_to, filled, small_disk
from tests.harness.hosts import ThisMachine
from tests.harness.servers import eventually, serving


@pytest.fixture(scope="module")
def two_at_once():
    flags = ("--max-sandboxes", "2", "--busy-timeout", "10", *ledger.NO_POOLS)
    with serving(ThisMachine(), "container", *flags) as s:
        yield s


def test_a_teams_quota(container, create):
    key = container.space("keys", "create", "--team", "small")
    limits = ("--running", "2", "--memory", "3GiB", "--sandboxes", "3", "--snapshots", "1")
    container.space("quotas", "set", "small", *limits)
    as_team = {"api_key": key, "retries": 0}

    def refused(words):
        return pytest.raises(RateLimitException, match=f"your team may have {words}")

    first = create(container, **as_team)
    with refused("3072 MiB"):
        create(container, **as_team, memory_mb=4096)
    forks = first.fork(count=2, timeout=900)
    (second,) = (fork for fork in forks if isinstance(fork, Sandbox))
    assert "2 running" in str(next(fork for fork in forks if fork is not second))
    first.create_snapshot("only")
    first.create_snapshot("only")
    with refused("1 snapshots"):
        first.create_snapshot("another")
    Sandbox.delete_snapshot("only", **{**container.options, **as_team})

    first.pause()
    with refused("2 running"):  # A frozen container keeps its memory.
        create(container, **as_team)
    first.connect().pause(mode="filesystem")
    third = create(container, **as_team)
    with refused("2 running"):
        first.connect()
    third.pause(mode="filesystem")
    with refused("3 sandboxes"):
        create(container, **as_team)
    assert create(container).is_running()  # Another team.
    second.kill()
    container.space("quotas", "set", "small", "--running", "None")
    assert first.connect().is_running()
    listed = json.loads(container.space("quotas", "list", "--json"))["small"]
    assert listed == {
        "running": None,
        "cpus": None,
        "memory_mb": 3072,
        "sandboxes": 3,
        "snapshots": 1,
        "templates": 10_000,
        "builds": 100,
        "disk_mb": None,
        "stored_mb": None,
        "volumes": 1000,
        "requests": None,
    }


@pytest.mark.slow
def test_connect_waits_for_room_and_then_gives_up(two_at_once, create):
    sleeper = create(two_at_once)
    sleeper.pause(mode="filesystem")
    first, _ = create(two_at_once), create(two_at_once)
    with pytest.raises(RateLimitException, match="--max-sandboxes"):
        sleeper.connect(retries=0)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        connecting = pool.submit(sleeper.connect, retries=0)
        assert not concurrent.futures.wait([connecting], timeout=1).done
        first.kill()
        assert connecting.result().is_running()


@contextlib.contextmanager
def stopping_at_its_next_sandbox(server):
    """The kernel stops the server as it makes the directory. Polling could miss the whole create.

    Yields a function that says whether it has stopped. It carries on after the block.
    """
    directory = os.open(f"{server.data_dir}/store/sandboxes", os.O_RDONLY)
    try:
        fcntl.fcntl(directory, fcntl.F_SETOWN, server.pid)
        fcntl.fcntl(directory, fcntl.F_SETSIG, signal.SIGSTOP)
        fcntl.fcntl(directory, fcntl.F_NOTIFY, fcntl.DN_CREATE)
        yield lambda: "State:\tT" in Path(f"/proc/{server.pid}/status").read_text()
    finally:
        os.close(directory)
        os.kill(server.pid, signal.SIGCONT)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["create", "fork"])
def test_a_client_that_leaves_gets_no_sandbox(two_at_once, create, route):
    server, source = two_at_once, create(two_at_once)
    path = {"create": "/v2/sandboxes", "fork": f"/sandboxes/{source.sandbox_id}/fork"}[route]
    body = json.dumps({"templateID": "base", "timeout": 900})
    head = f"POST {path} HTTP/1.1\r\nHost: a\r\nX-API-Key: {server.env['E2B_API_KEY']}"
    before = server.log().count("has gone")
    with (
        stopping_at_its_next_sandbox(server) as has_stopped,
        socket.create_connection(("127.0.0.1", server.port)) as client,
    ):
        client.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        eventually(has_stopped)
    eventually(lambda: server.log().count("has gone") == before + 1)
    ledger.check(server)
    assert list(ledger.states(server)) == [source.sandbox_id]


@pytest.mark.slow
def test_a_full_disk_leaves_a_container_as_it_was():
    host = ThisMachine()
    flags = ("--dedicated-disk", "on", *ledger.NO_POOLS)
    with small_disk(host, "4G"), serving(host, "container", *flags) as server:
        sandbox = server.create(lifecycle={"on_timeout": {"action": "pause", "mode": "filesystem"}})
        counter.start(sandbox)
        counter.add(sandbox, 1)
        with cramped_to(server, 16):
            for attempt in (sandbox.create_snapshot, lambda: sandbox.pause(mode="filesystem")):
                with pytest.raises(SandboxException, match="507: not enough disk space"):
                    attempt()
                assert counter.add(sandbox, 0) == 1
            sandbox.set_timeout(0)
            assert "It cannot be saved" in server.sandbox_log(sandbox)
        assert counter.add(sandbox.connect(), 0) == 1
        ledger.check(server)


@pytest.fixture(scope="module")
def cramped(firecracker_host):
    """Has a disk of its own, room for one microVM, and no hurry to suspend it."""
    flags = ("--disk", "64", "--memory", "256", "--max-sandboxes", "1", "--pause-grace", "1h")
    flags += ("--dedicated-disk", "on")
    with (
        small_disk(firecracker_host, "5G") as directory,
        serving(firecracker_host, "firecracker", *flags, *ledger.NO_POOLS) as server,
    ):
        yield server, directory


@pytest.mark.slow
def test_a_full_disk_leaves_a_microvm_as_it_was(cramped, create):
    server, directory = cramped
    sandbox = create(server)
    counter.start(sandbox)
    counter.add(sandbox, 1)
    with cramped_to(server, 16):
        with pytest.raises(SandboxException, match=r"507: not enough disk space.*takes up to"):
            sandbox.create_snapshot()
        sandbox.pause()
        with pytest.raises(RateLimitException):  # It would make room by suspending the other.
            server.create(retries=0)
        assert "cannot be suspended" in server.sandbox_log(sandbox)
        assert counter.add(sandbox.connect(), 1) == 2

    # Now the disk fills after the check for room, under Firecracker's own writes.
    sandbox.commands.run("head -c 64M /dev/zero | tr '\\0' x > /dev/shm/ballast", timeout=240)
    home = f"{server.data_dir}/store/sandboxes/{sandbox.sandbox_id}"
    with (
        cramped_to(server, 320),  # More than the check asks for any 256 MiB.
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        (pid,) = server.pids(sandbox, "")
        taking = pool.submit(sandbox.create_snapshot)
        stop_it = f"until [ -e {home}/memory.draft ]; do :; done; kill -STOP {pid}"
        status, _ = server.host.run(f"timeout 60 sh -c '{stop_it}'")
        assert status == 0, f"No image was seen in the making: {taking.exception()}"
        with filled(server.host, directory, leaving_mb=4):
            server.host.sh(f"kill -CONT {pid}")
            with pytest.raises(SandboxException, match=r"507: .*the host's disk is full"):
                taking.result()
    assert counter.add(sandbox, 1) == 3
    snapshot = sandbox.create_snapshot()
    sandbox.kill()
    clone = create(server, template=snapshot.snapshot_id)
    assert counter.add(clone, 1) == 4
    assert clone.commands.run("tr -d x < /dev/shm/ballast | wc -c", timeout=240).stdout == "0\n"
    ledger.check(server)


@pytest.mark.slow
def test_a_frozen_microvm_gives_way(cramped, create):
    server, _ = cramped
    frozen = create(server)
    counter.start(frozen)
    frozen.pause()
    assert server.pids(frozen)
    with server.create():
        assert server.is_suspended(frozen)
    assert counter.add(frozen.connect(), 1) == 1

    frozen.pause()
    with restarted(server, "--reserved-memory", short_of_memory(server.host)):
        eventually(lambda: server.is_suspended(frozen), 120)
    with restarted(server, "--pause-grace", "0"):
        assert counter.add(frozen.connect(), 1) == 2
        frozen.pause()
        assert server.is_suspended(frozen)


def short_of_memory(host):
    available_kb = host.sh("awk '/MemAvailable/ { print $2 }' /proc/meminfo")
    return str(int(available_kb) // 1024 - 200)


@contextlib.contextmanager
def restarted(server, *flags):
    usual = server.flags
    server.stop()
    server.flags = [*usual, *flags]
    server.start()
    try:
        yield
    finally:
        server.flags = usual
