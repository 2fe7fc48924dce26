"""Sandboxes outlive the server, and the server notices when one dies."""

import collections
import contextlib
import datetime
import hashlib
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from e2b import GuestUnresponsiveException, SandboxException, ServiceBusyException, TimeoutException

from tests.harness import counter, guests, ledger, native
from tests.harness.hosts import ThisMachine
from tests.harness.marks import slow_on_firecracker
from tests.harness.servers import eventually, serving


@slow_on_firecracker
def test_a_new_server_adopts_sandboxes_with_their_deadlines_and_policies(server, create):
    sandbox = create(server, envs={"GREETING": "hello"}, network=guests.only("a.test"))
    waiting = sandbox.commands.run("read x; echo $x", background=True, stdin=True, timeout=0)
    waiting.disconnect()
    sleeper = create(server, lifecycle={"on_timeout": "pause", "auto_resume": True})
    sleeper.pause()
    info = sandbox.get_info()
    server.stop("KILL")
    server.start()

    assert sandbox.get_info() == info
    assert sandbox.commands.run("echo $GREETING").stdout == "hello\n"
    assert "received" in guests.curl(sandbox, "http://a.test/")
    assert "received" not in guests.curl(sandbox, "http://b.test/")
    again = sandbox.commands.connect(waiting.pid)
    sandbox.commands.send_stdin(waiting.pid, "carried on\n")
    assert again.wait().stdout == "carried on\n"
    assert sleeper.files.exists("/etc")
    assert sandbox.kill()
    assert server.pids(sandbox) == []


@pytest.mark.slow
def test_a_stop_breaks_open_streams_and_logs_no_traceback():
    with serving(ThisMachine(), "container", *ledger.NO_POOLS) as server:
        sandbox = server.create()
        through_envd = sandbox.commands.run("sleep 600", background=True)
        path = f"/v1/sandboxes/{sandbox.sandbox_id}/commands"
        with native.stream(server.api, "POST", path, json={"command": "sleep 600"}) as events:
            assert next(events)["type"] == "started"
            server.stop()
            with pytest.raises(httpx.TransportError):
                next(events)
        through_envd.disconnect()
        assert "Traceback" not in server.log()


@pytest.mark.slow
def test_what_fell_due_while_no_server_ran_is_done():
    with serving(ThisMachine(), "container", *ledger.NO_POOLS) as server:
        overdue, dead_and_overdue = server.create(), server.create()
        pausing = server.create(lifecycle={"on_timeout": "pause"})
        dead, forgotten = server.create(), server.create()
        forgotten.pause(mode="filesystem")
        server.stop()
        for sandbox in (dead, dead_and_overdue):
            server.kill_machine(sandbox)
        dead_home = f"{server.data_dir}/store/sandboxes/{dead.sandbox_id}"
        server.host.sh(f"truncate -s 9 {dead_home}/manifest.json")
        # A real short deadline could pass before the server had stopped.
        due = tuple(each.sandbox_id for each in (overdue, dead_and_overdue, pausing))
        server.edit_records(f"UPDATE sandboxes SET ends_at = started_at + 1 WHERE id IN {due}")
        server.edit_records(
            f"UPDATE sandboxes SET expires_at = 1 WHERE id = '{forgotten.sandbox_id}'"
        )
        server.host.sh(
            f"cd {server.data_dir}/store; mkdir sandboxes/ownerless suspended/ownerless"
            " builds/ownerless builds/half.partial forks/interrupted"
        )
        server.flags += ["--reserved-memory", "256MiB"]  # Raises the sandboxes' joint limit.
        server.start()
        expected = {pausing.sandbox_id: "paused", dead.sandbox_id: "paused"}
        eventually(lambda: ledger.states(server) == expected)
        ledger.check(server)
        assert dead.connect().files.exists("/etc/passwd")
        assert "longer than its retention" in server.sandbox_log(forgotten)
        assert "reached its deadline" in server.sandbox_log(overdue)


def test_a_sandbox_that_dies_is_reported_and_keeps_its_files(server, create):
    sandbox = create(server)
    sandbox.commands.run("echo kept > file && sync file", timeout=240)
    running = sandbox.commands.run("sleep 999", background=True, timeout=0)
    server.kill_machine(sandbox)
    with pytest.raises(TimeoutException):
        running.wait()
    eventually(lambda: "Its machine stopped" in server.sandbox_log(sandbox))
    assert f"Sandbox {sandbox.sandbox_id} died" in server.log()
    assert server.pids(sandbox) == []
    detail = server.api.get(f"/sandboxes/{sandbox.sandbox_id}").json()
    assert (detail["state"], detail["pauseMode"]) == ("paused", "filesystem")
    paused, expires = (datetime.datetime.fromisoformat(detail[k]) for k in ("endAt", "expiresAt"))
    assert expires - paused == datetime.timedelta(days=7)
    if server.runtime == "container":  # The test of a power cut boots a microVM's disk.
        assert sandbox.connect().files.read("file") == "kept\n"


@pytest.mark.slow
def test_a_sandbox_whose_agent_has_stopped_answering():
    with serving(ThisMachine(), "container", "--start-timeout", "5") as server:
        sandbox = server.create()
        counter.start(sandbox)
        sandbox.files.write("file", "kept")
        agent = server.machine_pid(sandbox)
        server.host.sh(f"kill -STOP {agent}")
        for careful in ({"strict": True}, {"mode": "filesystem"}):
            with pytest.raises(ServiceBusyException, match="does not answer"):
                sandbox.pause(**careful, retries=0)
        assert sandbox.get_info().state == "running"

        assert sandbox.pause()
        assert sandbox.get_info().envd_unresponsive_at_pause
        with pytest.raises(GuestUnresponsiveException):
            sandbox.connect()
        assert sandbox.connect(on_resume="reboot").files.read("file") == "kept"


@pytest.mark.parametrize("signal", ["KILL", pytest.param("TERM", marks=pytest.mark.slow)])
def test_a_transfer_that_a_restart_cuts_off_fails_and_can_be_completed(container, create, signal):
    sandbox = create(container)
    digest = sandbox.commands.run("head -c 48M /dev/urandom | tee big | sha256sum").stdout[:64]
    sandbox.files.write("kept", "as it was")
    is_sending, has_stopped = threading.Event(), threading.Event()

    class Upload(io.RawIOBase):
        def readinto(self, buffer):
            if is_sending.is_set():
                has_stopped.wait(120)
                return 0
            is_sending.set()
            return len(buffer)

    with contextlib.ExitStack() as stack:
        plain = stack.enter_context(container.envd(sandbox))
        options = {"base_url": container.url, "headers": plain.headers}
        in_http2 = stack.enter_context(httpx.Client(**options, http1=False, http2=True))
        ways = [(plain, {}), (plain, {"Accept-Encoding": "gzip"}), (in_http2, {})]
        downloads = [
            stack.enter_context(client.stream("GET", "/files?path=big", headers=more)).iter_bytes()
            for client, more in ways
        ]
        downloads.append(iter(sandbox.files.read("big", format="stream")))
        received = [bytearray(next(each)) for each in downloads]
        uploading = stack.enter_context(ThreadPoolExecutor()).submit(
            sandbox.files.write, "kept", Upload(), use_octet_stream=True
        )
        assert is_sending.wait(60)
        container.stop(signal)
        has_stopped.set()
        failure = uploading.exception()
        container.start()

        assert isinstance(failure, httpx.TransportError | SandboxException)
        assert sandbox.files.read("kept") == "as it was"
        for chunks, content in zip(downloads, received, strict=True):
            with pytest.raises((httpx.TransportError, SandboxException)):
                collections.deque(map(content.extend, chunks), 0)
            rest = plain.get("/files?path=big", headers={"Range": f"bytes={len(content)}-"})
            assert rest.status_code == 206
            assert hashlib.sha256(content + rest.content).hexdigest() == digest
