"""A sandbox that takes all that it can harms nobody else, and can still be killed."""

import contextlib
import re

import pytest
from e2b import CommandExitException, NotEnoughSpaceException, RateLimitException

from tests.harness import disks
from tests.harness.guests import curl
from tests.harness.hosts import ThisMachine
from tests.harness.marks import slow_unless_plain
from tests.harness.servers import serving

DISK_MB, PROCESSES = 256, 200


def small(*flags):
    limits = ("--disk", str(DISK_MB), "--max-processes", str(PROCESSES), "--max-sandboxes", "3")
    return serving(ThisMachine(), "container", "--cpus", "1", "--memory", "256", *limits, *flags)


@pytest.fixture(scope="module")
def small_containers():
    with small() as server:
        yield server


@pytest.fixture(scope="module")
def small_nested():
    with small("--container-nesting", "on") as server:
        yield server


@pytest.fixture
def server(request, runtime):
    names = {"container": "small_containers", "nested": "small_nested"}
    return request.getfixturevalue(names.get(runtime, runtime))


@contextlib.contextmanager
def harming_nobody(server):
    """Yields a sandbox to exhaust. While it still is, its neighbour works; then it is killed."""
    with server.create() as neighbour, server.create() as greedy:
        witness = neighbour.commands.run("cat", background=True, stdin=True, timeout=0)
        yield greedy
        neighbour.files.write("file", "x" * 2**20)
        assert neighbour.commands.run("wc -c < file", timeout=240).stdout == f"{2**20}\n"
        witness.send_stdin("still here")
        witness.close_stdin()
        assert witness.wait().stdout == "still here"
        assert server.api.get("/health").status_code == 200
        assert greedy.kill()
        assert server.pids(greedy) == []


@slow_unless_plain
def test_filling_memory(server):
    with harming_nobody(server) as greedy:
        with pytest.raises(CommandExitException) as stopped:
            greedy.commands.run("exec tail /dev/zero", timeout=600)
        assert stopped.value.error.startswith("signal: killed: the sandbox ran out of memory")
        assert greedy.commands.run("echo alive", timeout=240).stdout == "alive\n"
        greedy.commands.run("while :; do tail /dev/zero; done", background=True, timeout=0)


@slow_unless_plain
def test_filling_the_disk(server):
    with harming_nobody(server) as greedy:
        greedy.files.write("precious", "kept")
        with pytest.raises(CommandExitException, match="No space left on device"):
            greedy.commands.run("sudo dd if=/dev/zero of=/fill bs=1M count=999", timeout=600)
        assert DISK_MB * 0.95 <= greedy.files.get_info("/fill").size / 2**20 <= DISK_MB * 1.6
        for path in ("new", "precious"):
            with pytest.raises(NotEnoughSpaceException):
                greedy.files.write(path, bytes(24 * 2**20))
        assert not greedy.files.exists("new")
        assert greedy.files.read("precious") == "kept"
        # Now there is room to receive the new content, but not to put it in place as well.
        greedy.commands.run("sudo truncate --size=-6M /fill && sync")
        with pytest.raises(NotEnoughSpaceException):
            greedy.files.write("precious", bytes(4 * 2**20))
        assert greedy.files.read("precious") == "kept"


@slow_unless_plain
def test_filling_the_process_table(server):
    fork_until_refused = """exec perl -e '$| = 1; $n = 0;
        while (defined($pid = fork)) { $pid or do { sleep 900; exit }; last if ++$n > 999 }
        print "$n\\n"; sleep 900'"""
    with harming_nobody(server) as greedy:
        forker = greedy.commands.run(fork_until_refused, background=True, timeout=0)
        assert int(next(iter(forker))[0]) == PROCESSES - 1
        assert greedy.commands.run("echo alive", timeout=240).stdout == "alive\n"


@slow_unless_plain
def test_a_fork_bomb(server):
    with harming_nobody(server) as greedy:
        bomb = "exec perl -e '$| = 1; while (1) { defined fork or $said++ or print qq(full\\n) }'"
        assert "full" in next(iter(greedy.commands.run(bomb, background=True, timeout=0)))[0]


def test_cpu_time_is_capped(small_containers, create):
    sandbox = create(small_containers)
    burn = "time { for n in 1 2; do timeout 2 yes > /dev/null & done; wait; }"
    times = {"TIMEFORMAT": "%R %U %S"}
    real, user, system = map(float, sandbox.commands.run(burn, envs=times).stderr.split())
    assert user + system < real * 1.15
    assert sandbox.commands.run("nproc").stdout == "1\n"


def test_a_microvm_has_the_size_that_it_was_given(firecracker, create):
    sandbox = create(firecracker)
    info = sandbox.get_info()
    cpus, memory = sandbox.commands.run("nproc; head -1 /proc/meminfo").stdout.splitlines()
    assert int(cpus) == info.cpu_count
    assert info.memory_mb * 0.8 < int(re.search(r"\d+", memory)[0]) / 1024 <= info.memory_mb


def test_a_full_host_refuses_until_a_sandbox_goes(small_containers, create):
    first, _, _ = (create(small_containers) for _ in range(3))
    with pytest.raises(RateLimitException, match="maximum number of concurrent"):
        small_containers.create()
    assert len(small_containers.api.get("/v2/sandboxes").json()) == 3
    first.kill()
    assert create(small_containers).is_running()


@pytest.mark.slow
def test_sandboxes_can_be_killed_when_the_disk_under_the_records_is_full():
    host = ThisMachine()
    with (
        disks.small_disk(host, "3G") as directory,
        serving(host, "container", "--dedicated-disk", "on") as server,
    ):
        greedy, others = server.create(), [server.create() for _ in range(5)]
        disks.fill_from_inside(greedy)
        with disks.filled(host, directory):
            assert server.api.post("/v2/sandboxes", json={"templateID": "base"}).status_code == 429
            for _ in range(300):
                greedy.set_timeout(600)
            assert all(sandbox.kill() for sandbox in (*others, greedy))


@pytest.mark.slow
def test_a_host_short_of_memory_refuses():
    with serving(ThisMachine(), "container", "--reserved-memory", "4TiB") as server:
        refusal = server.api.post("/v2/sandboxes", json={"templateID": "base"})
    assert refusal.status_code == refusal.json()["code"] == 429
    assert re.search("maximum number of concurrent.*--reserved-memory", refusal.json()["message"])


@pytest.mark.slow
def test_containers_on_the_other_kind_of_host(firecracker_host):
    """The lab has cgroup v2, which this machine may not."""
    limits = ("--cpus", "1", "--memory", "128", "--disk", "64", "--max-processes", "50")
    with serving(firecracker_host, "container", *limits) as server, server.create() as sandbox:
        script = "cd /sys/fs/cgroup; cat pids.max || cat pids/pids.max; sudo id -u; nproc"
        assert sandbox.commands.run(script).stdout.split() == ["50", "0", "1"]
        with pytest.raises(CommandExitException) as stopped:
            sandbox.commands.run("exec tail /dev/zero", timeout=600)
        assert stopped.value.error.startswith("signal: killed: the sandbox ran out of memory")
        assert "received" in curl(sandbox, "http://a.test/")
        assert sandbox.kill()
        assert server.pids(sandbox) == []
