"""Bytes flow at the pace of the slowest party, and pile up nowhere."""

import concurrent.futures
import hashlib
import json
import random
import time

import httpx
import pytest
from e2b import NotFoundException, RateLimitException, SandboxException

from e2b_compat.envd import envelopes
from tests.harness.marks import slow_except, slow_on_firecracker
from tests.harness.servers import eventually

MIB = 2**20


def agent_memory_mb(server, sandbox):
    if server.runtime == "container":
        return server.memory_mb("RssAnon", server.machine_pid(sandbox))
    uncover = "unshare --mount sh -c 'umount --lazy /proc && grep RssAnon /proc/1/status'"
    return int(sandbox.commands.run(uncover, user="root").stdout.split()[1]) / 1024


def written_by(sandbox, pid):
    return int(sandbox.files.read(f"/proc/{pid}/io").partition("wchar:")[2].split()[0])


def is_blocked(sandbox, pid):
    before = written_by(sandbox, pid)
    time.sleep(0.5)
    return written_by(sandbox, pid) == before > 0


class PeakMemory:
    """How far the server's resident memory has risen, at its highest, since this was made."""

    def __init__(self, server):
        self._server = server
        server.host.sh(f"echo 5 > /proc/{server.pid}/clear_refs")  # Resets the peak.
        self._before = server.memory_mb()

    def rise_mb(self):
        return self._server.memory_mb("VmHWM") - self._before


@pytest.mark.parametrize("upload", slow_except(["streamed", "multipart"], "streamed"))
def test_a_gibibyte_goes_up_and_down_in_flat_memory(container, create, tmp_path, upload):
    sandbox, source = create(container), tmp_path / "source"
    block, sent, received = random.Random(1).randbytes(MIB), hashlib.sha256(), hashlib.sha256()
    with source.open("wb") as file:
        for number in range(1024):
            chunk = number.to_bytes(4) + block[4:]
            sent.update(chunk)
            file.write(chunk)

    peak = PeakMemory(container)
    with source.open("rb") as file:
        sandbox.files.write("big", file, use_octet_stream=upload == "streamed")
    source.unlink()
    for number, chunk in enumerate(sandbox.files.read("big", format="stream")):
        if number == 0:
            time.sleep(2)  # A server without back-pressure would now read the whole file.
        received.update(chunk)

    print(f"The server's memory rose by {peak.rise_mb():.1f} MiB.")
    assert peak.rise_mb() < 64
    assert received.hexdigest() == sent.hexdigest()
    assert sandbox.commands.run("sha256sum big").stdout.split()[0] == sent.hexdigest()


@slow_on_firecracker
def test_output_that_nobody_reads_is_discarded(server, create):
    sandbox = create(server)
    agent_before, peak = agent_memory_mb(server, sandbox), PeakMemory(server)
    chatty = sandbox.commands.run("exec yes", background=True, timeout=0)
    chatty.disconnect()
    eventually(lambda: written_by(sandbox, chatty.pid) > 100 * MIB, seconds=400)
    assert sandbox.commands.run("echo answered").stdout == "answered\n"
    assert agent_memory_mb(server, sandbox) - agent_before < 8
    assert peak.rise_mb() < 16


def test_a_stalled_reader_holds_up_its_own_command_and_nothing_else(container, create):
    sandbox, peak = create(container), PeakMemory(container)
    chatty = sandbox.commands.run("exec seq 1 9000000", background=True, timeout=0)
    eventually(lambda: is_blocked(sandbox, chatty.pid))
    assert sandbox.commands.run("echo answered").stdout == "answered\n"
    assert chatty.wait().stdout == "".join(f"{number}\n" for number in range(1, 9000001))
    assert peak.rise_mb() < 16


def test_a_deadline_holds_while_the_reader_is_stalled(container, create):
    sandbox = create(container)
    chatty = sandbox.commands.run("exec yes", background=True, timeout=2)
    eventually(lambda: not sandbox.files.exists(f"/proc/{chatty.pid}"))


def test_a_watcher_that_falls_behind_says_so(container, create):
    sandbox = create(container)
    sandbox.files.make_dir("/dev/shm/busy")
    watcher = sandbox.files.watch_dir("/dev/shm/busy")
    sandbox.commands.run("seq 1 40000 | xargs touch", cwd="/dev/shm/busy")
    assert 16000 < len(watcher.get_new_events()) <= 50_000
    with pytest.raises(RateLimitException, match="some are lost"):
        watcher.get_new_events()
    sandbox.commands.run("rm /dev/shm/busy/1")
    assert [event.name for event in watcher.get_new_events()] == ["1"]


def test_a_killed_command_is_gone_although_its_reader_is_stalled(container, create):
    sandbox = create(container)
    chatty = sandbox.commands.run("exec yes", background=True, timeout=0)
    eventually(lambda: is_blocked(sandbox, chatty.pid))
    assert chatty.kill()
    assert sandbox.commands.list() == []
    assert not chatty.kill()


def test_input_that_is_never_read_is_bounded_and_ends_with_its_client(container, create):
    sandbox = create(container)
    deaf = sandbox.commands.run("exec sleep 600", background=True, stdin=True, timeout=0)
    client, process = container.envd(sandbox), {"pid": deaf.pid}

    def send(size):
        message = {"process": process, "input": {"stdin": "A" * size}}
        try:
            return client.post("/process.Process/SendInput", json=message, timeout=4).status_code
        except httpx.TimeoutException:
            return "waiting"

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set(pool.map(send, [20 * MIB] * 4)) == {"waiting", 429}

    start, data = {"start": {"process": process}}, {"data": {"input": {"stdin": "AAAA"}}}
    for _ in range(10):
        with pytest.raises(httpx.TimeoutException):
            client.post(
                "/process.Process/StreamInput",
                content=b"".join(envelopes.message(json.dumps(m).encode()) for m in (start, data)),
                headers={"Content-Type": "application/connect+json"},
                timeout=0.2,
            )
    # What may remain: the two commands' streams, and the four idle connections that are kept.
    calls = "ss -Htn state established '( sport = 49983 )' | wc -l"
    eventually(lambda: int(sandbox.commands.run(calls).stdout) <= 6)


@pytest.mark.parametrize("megabytes", slow_except([48, 300], 48))
def test_input_of_any_size_goes_in_one_call(container, create, megabytes):
    data = random.Random(0).randbytes(MIB + 1) * megabytes
    hashing = create(container).commands.run("sha256sum", background=True, stdin=True, timeout=0)
    container.host.sh(f"echo 5 > /proc/{container.pid}/clear_refs")  # Resets its peak.
    before = container.memory_mb()

    hashing.send_stdin(data)
    hashing.close_stdin()

    assert hashing.wait().stdout.split()[0] == hashlib.sha256(data).hexdigest()
    assert container.memory_mb("VmHWM") - before < 20


def test_input_that_is_cut_off_says_whether_the_process_has_ended(container, create):
    commands = create(container).commands
    ending = commands.run("head -n 1; sleep 0.2", background=True, stdin=True)
    with pytest.raises(NotFoundException, match="it has ended"):
        ending.send_stdin("line\n" * 2**18)
    deaf = commands.run("head -n 1; exec sleep 99 <&-", background=True, stdin=True)
    with pytest.raises(SandboxException, match="stopped reading"):
        deaf.send_stdin("line\n" * 2**18)
