"""What programs in a sandbox expect of a Linux machine."""

import pytest
from e2b import CommandExitException, PtySize

from tests.harness import native
from tests.harness.marks import slow_on_firecracker
from tests.harness.servers import eventually, serving


@slow_on_firecracker
def test_a_terminal_erases_a_whole_character(server, create):
    sandbox = create(server)
    terminal = sandbox.pty.create(PtySize(24, 80), timeout=0)
    sandbox.pty.send_stdin(terminal.pid, b"exec head -n 1 > typed\n")
    eventually(lambda: sandbox.files.exists("typed"), 120)

    sandbox.pty.send_stdin(terminal.pid, "aé日\x7f\x7fb\n".encode())
    terminal.wait()

    assert sandbox.files.read("typed", "bytes") == b"ab\n"


@slow_on_firecracker
def test_a_kill_for_lack_of_memory_is_named(server, create):
    def error_of(script):
        with pytest.raises(CommandExitException) as failure:
            sandbox.commands.run(script, timeout=600)
        return failure.value.error

    def counted():
        usage = server.api.get(f"/v1/sandboxes/{sandbox.sandbox_id}/usage").json()["items"]
        return usage[-1]["oom_kills"] if usage else 0

    sandbox = create(server, memory_mb=512 if server.runtime == "firecracker" else 128)
    with native.stream(server.api, "GET", "/v1/events") as events:
        next(events)
        assert error_of("tail /dev/zero || exit 2").startswith("exit status 2: the sandbox ran out")
        assert server.sandbox_log(sandbox).count("Out of memory: the kernel killed a process") == 1
        event = next(each for each in events if each["sandbox_id"] == sandbox.sandbox_id)
        assert event["type"] == "out_of_memory"
    assert error_of("kill -9 $$") == "signal: killed"

    sandbox.commands.run("tail /dev/zero || true", timeout=600)  # No command's failure tells of it.
    eventually(lambda: counted() == 2, 120)
    eventually(lambda: server.sandbox_log(sandbox).count("Out of memory") == 2, 120)


def test_a_script_that_exits_with_0_succeeds(sandbox):
    assert sandbox.commands.run("set -e; exit 0").exit_code == 0


def test_a_service_can_read_which_sandbox_it_is_in(sandbox):
    assert sandbox.files.read("/run/e2b/.E2B_SANDBOX_ID") == sandbox.sandbox_id


@pytest.mark.parametrize("path", ["/proc/mounts", "/proc/net/tcp", "/proc/self/status"])
def test_the_files_of_proc_self_can_be_downloaded(sandbox, path):
    assert sandbox.files.read(path)


def test_a_container_sees_its_own_size(container, create):
    check_own_size(create(container, cpu_count=1, memory_mb=300))


@pytest.mark.slow
def test_so_does_one_on_the_host_of_microvms(firecracker_host):
    """The lab has cgroup v2, which this machine may not."""
    with serving(firecracker_host, "container") as server:
        check_own_size(server.create(cpu_count=1, memory_mb=300))


def check_own_size(sandbox):
    def megabytes():
        total, used = sandbox.commands.run("free -m").stdout.splitlines()[1].split()[1:3]
        return int(total), int(used)

    counts = """nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo
        python -c 'import os; print(os.cpu_count())'; node -p 'os.availableParallelism()'"""
    assert sandbox.commands.run(counts).stdout.split() == ["1"] * 5
    assert sandbox.commands.run("node -p 'os.totalmem() / 2**20'").stdout == "300\n"
    assert megabytes()[0] == 300
    assert megabytes()[1] < 50

    fill = "head -c 100M /dev/zero > /dev/shm/ballast"
    wait = "until [ $(free -m | awk '/Mem/ { print $3 }') -ge 100 ]; do sleep 0.2; done"
    sandbox.commands.run(f"{fill}; {wait}", timeout=0)
    assert 100 <= megabytes()[1] < 150
