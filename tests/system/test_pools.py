"""Warm pools: a sandbox from one is like any other, and a pool never stands in anyone's way."""

import concurrent.futures
import contextlib
import uuid

import pytest
from e2b import RateLimitException, Template

from tests.harness import ledger
from tests.harness.guests import curl, only
from tests.harness.hosts import ThisMachine
from tests.harness.marks import slow_on_firecracker
from tests.harness.servers import eventually, serving

HIT, MISS = "It came from the warm pool.", "The warm pool had none ready."
SMALL = ("--disk", "128MiB", "--memory", "256MiB", "--max-template-size", "256MiB")


@pytest.fixture(scope="module")
def pooled_container(internet):
    with serving(ThisMachine(), "container", *SMALL) as server:
        yield server


@pytest.fixture(scope="module")
def pooled_firecracker(firecracker_host):
    pools = ("--pool-size", "1", "--max-pool-size", "2")
    with serving(firecracker_host, "firecracker", *SMALL, *pools) as server:
        yield server


@pytest.fixture
def pooled(request, runtime):
    return request.getfixturevalue(f"pooled_{runtime}")


def footprints(server):
    return set(server.host.sh(f"ls {server.data_dir}/store/sandboxes").split())


def slots(server):
    """The machines that have no owner. A spare has no disk."""
    disks = server.host.run(f"cd {server.data_dir}/store/sandboxes; ls */disk.ext4 2> /dev/null")[1]
    return {disk.partition("/")[0] for disk in disks.split()} - ledger.states(server).keys()


def from_the_pool(server, **arguments):
    """Each miss is also a wish, so one of the next creates hits."""

    def attempt():
        sandbox = server.create(**arguments)
        if HIT in server.sandbox_log(sandbox):
            return sandbox
        sandbox.kill()
        server.host.sh(f"sleep {2 if server.runtime == 'container' else 20}")
        return None

    return eventually(attempt, seconds=60 if server.runtime == "container" else 600)


@slow_on_firecracker
def test_team_variables_and_policy_come_with_the_claim(pooled):
    key = pooled.space("keys", "create", "--team", f"t{uuid.uuid4().hex[:8]}")
    asked = {"api_key": key, "envs": {"WORD": "mine"}, "network": only("a.test")}
    pooled.api.headers["X-API-Key"], first_key = key, pooled.api.headers["X-API-Key"]
    try:
        sandbox = from_the_pool(pooled, **asked)
    finally:
        pooled.api.headers["X-API-Key"] = first_key
    with sandbox:
        printed = sandbox.commands.run("echo $WORD $E2B_SANDBOX_ID $(whoami)", timeout=240).stdout
        assert printed.split() == ["mine", sandbox.sandbox_id, "user"]
        assert '"received": 0' in curl(sandbox, "https://a.test/")
        assert "Could not resolve" in curl(sandbox, "http://b.test/")
        assert sandbox.sandbox_id not in ledger.states(pooled)
        assert not sandbox.commands.list()


@slow_on_firecracker
def test_a_slot_is_used_once(pooled):
    seen = []
    for _ in range(2):
        with from_the_pool(pooled) as sandbox:
            assert not sandbox.files.exists("mark")
            sandbox.files.write("mark", "")
            random = sandbox.commands.run("head -c16 /dev/urandom | base64", timeout=240).stdout
            seen += [sandbox.sandbox_id, random]
    assert len(set(seen)) == 4


@slow_on_firecracker
def test_a_built_template_is_pooled_and_a_rebuild_replaces_its_slots(pooled):
    name = f"pooled-{uuid.uuid4().hex[:8]}"
    for version in ("one", "two"):
        recipe = Template().from_template("base").run_cmd(f"echo {version} > /tmp/version")
        started = recipe.set_start_cmd("touch /tmp/started; sleep 9999", "test -e /tmp/started")
        Template.build(started, name, cpu_count=1, memory_mb=256, **pooled.options)
        with pooled.create(template=name) as at_once:
            assert at_once.files.read("/tmp/version") == f"{version}\n"
        with from_the_pool(pooled, template=name) as sandbox:
            assert sandbox.files.read("/tmp/version") == f"{version}\n"
            assert sandbox.commands.run("pgrep -cx sleep", timeout=240).stdout == "1\n"
            sandbox.pause()
            assert sandbox.connect().files.exists("/tmp/started")
    assert Template.delete(name, **pooled.options)


@pytest.mark.slow
def test_a_slot_that_has_died_is_replaced(pooled_container):
    server = pooled_container
    from_the_pool(server).kill()
    dead = eventually(lambda: slots(server))
    roots = "/sys/fs/cgroup/space-* /sys/fs/cgroup/pids/space-*"
    for each in dead:
        members = f"$(find {roots} -path '*/{each}/agent/cgroup.procs' 2> /dev/null) /dev/null"
        server.host.run(f"cat {members} | xargs -r kill -9")
    with server.create() as sandbox:
        assert sandbox.commands.run("echo alive").stdout == "alive\n"
    from_the_pool(server).kill()


@pytest.mark.slow
def test_a_burst_grows_the_pool_up_to_its_limit_and_a_stop_removes_it():
    with serving(ThisMachine(), "container", *SMALL, "--max-pool-size", "5") as server:
        eventually(lambda: len(slots(server)) == 2)
        with concurrent.futures.ThreadPoolExecutor(12) as threads:
            burst = list(threads.map(lambda _: server.create(), range(12)))
        logs = [server.sandbox_log(sandbox) for sandbox in burst]
        assert all((HIT in log) != (MISS in log) for log in logs)
        assert any(MISS in log for log in logs)
        eventually(lambda: len(slots(server)) == 5)
        server.stop()
        assert footprints(server) == {sandbox.sandbox_id for sandbox in burst}


@pytest.mark.slow
def test_what_a_crash_leaves_of_the_pool_is_removed():
    with serving(ThisMachine(), "container", *SMALL) as server:
        sandbox = from_the_pool(server)
        sandbox.files.write("note", "kept")
        eventually(lambda: slots(server))
        server.stop("KILL")
        server.flags += ledger.NO_POOLS
        server.start()
        ledger.check(server)
        assert sandbox.files.read("note") == "kept"


@pytest.mark.slow
def test_the_pool_takes_no_place_from_a_sandbox():
    with (
        serving(ThisMachine(), "container", *SMALL, "--max-sandboxes", "3") as server,
        contextlib.ExitStack() as sandboxes,
    ):
        eventually(lambda: len(slots(server)) == 2)
        for _ in range(3):
            sandboxes.enter_context(server.create(memory_mb=300))
        with pytest.raises(RateLimitException, match="--max-sandboxes"):
            server.create()
        ledger.check(server)


def test_a_create_that_a_quota_refuses_costs_no_slot(pooled_container):
    server, team = pooled_container, f"t{uuid.uuid4().hex[:8]}"
    key = server.space("keys", "create", "--team", team)
    server.space("quotas", "set", team, "--running", "0")
    from_the_pool(server).kill()
    before = eventually(lambda: slots(server))
    for _ in range(5):
        with pytest.raises(RateLimitException):
            server.create(api_key=key)
    with from_the_pool(server) as sandbox:
        assert sandbox.sandbox_id in before


@pytest.mark.slow
def test_a_host_that_is_short_of_memory_keeps_no_pool():
    host = ThisMachine()
    total, available = (
        int(host.sh(f"awk '/{name}/ {{ print int($2 / 1024) }}' /proc/meminfo"))
        for name in ("MemTotal", "MemAvailable")
    )
    # What is left is enough to start a sandbox, and under the tenth that a pool leaves free.
    reserve = ("--reserved-memory", str(available - total // 20))
    with serving(host, "container", *SMALL, *reserve) as server:
        for _ in range(3):
            with server.create() as sandbox:
                assert MISS in server.sandbox_log(sandbox)
                sandbox.commands.run("sleep 1")
        ledger.check(server, seconds=0)
