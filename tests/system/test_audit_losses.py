"""Whatever fails, each of the gateway's decisions is in the audit log once, or is counted there."""

import collections
import contextlib
import re
import shlex

import pytest

from core.network import link
from tests.harness.guests import only, run
from tests.harness.hosts import ThisMachine
from tests.harness.internet import BANNER, A
from tests.harness.ledger import NO_POOLS
from tests.harness.servers import eventually, serving

# Each lookup is refused, and has been decided by the time that its answer comes.
LOOK_UP = """
import socket, sys
gateway = socket.create_connection((sys.argv[3], 53))
answers = gateway.makefile("rb")
for first in range(0, count := int(sys.argv[2]), 100):
    labels = [f"{sys.argv[1]}{n}".encode() for n in range(first, min(first + 100, count))]
    for label in labels:
        query = bytes([0, 1, 1, 0, 0, 1, *[0] * 6, len(label)]) + label + b"\\4test\\0\\0\\1\\0\\1"
        gateway.sendall(len(query).to_bytes(2) + query)
    for label in labels:
        assert label in answers.read(int.from_bytes(answers.read(2)))
"""
# Statements for a trigger: one that fails as it runs, and one that takes its time.
OVERFLOW = "SELECT abs(-9223372036854775807 - sign(NEW.time))"
DAWDLE = """SELECT (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 8000)
    SELECT count(*) FROM n WHERE NEW.time)"""


@pytest.fixture
def server(request, internet):
    """A shared one, unless the test gives flags."""
    if flags := getattr(request, "param", ()):
        with serving(ThisMachine(), "container", *flags, *NO_POOLS) as own:
            yield own
    else:
        yield request.getfixturevalue("unpooled")


@pytest.fixture
def box(server):
    created = server.create(network=only(A))
    yield created
    server.api.delete(f"/sandboxes/{created.sandbox_id}")


def look_up(word, count):
    return f"python3 -c {shlex.quote(LOOK_UP)} {word} {count} {link.HOST_ADDRESS}"


def names(word, count):
    return [f"{word}{n}.test" for n in range(count)]


def audited(server, sandbox):
    lines, query = [], {"sandbox": sandbox.sandbox_id, "limit": 1000}
    while True:
        page = server.api.get("/v1/audit", params=query).json()
        lines += page["items"]
        if not page["next"]:
            return lines
        query["cursor"] = page["next"]


def looked_up(server, sandbox):
    return [line["name"] for line in audited(server, sandbox) if line["kind"] in ("dns", "audit")]


def missing_by_the_metric(server):
    text = server.api.get("/metrics", headers={"X-API-Key": server.space("keys", "operator")}).text
    return float(text.split('space_records_missing_total{log="audit"} ')[1].split()[0])


@contextlib.contextmanager
def before_each_insert(server, table, statement, when="true"):
    trigger = f"TRIGGER on_{table} BEFORE INSERT ON {table} WHEN {when}"
    server.edit_records(f"PRAGMA busy_timeout=60000; CREATE {trigger} BEGIN {statement}; END")
    try:
        yield
    finally:
        server.edit_records(f"PRAGMA busy_timeout=60000; DROP TRIGGER on_{table}")


def failing(server, table):
    return before_each_insert(server, table, "INSERT INTO no_such_table VALUES (1)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "for_each_record", "count"),
    [
        pytest.param((), OVERFLOW, 2000, id="stuck"),
        pytest.param(("--start-timeout", "5s"), DAWDLE, 9000, id="slow", marks=pytest.mark.slow),
    ],
    indirect=["server"],
)
def test_a_sandboxs_end_does_not_wait_for_a_neighbours_flood(
    server, box, create, for_each_record, count
):
    quiet, gateway = create(server, network=only(A)), server.gateway_pids()
    of_the_flood = f"NEW.sandbox_id = '{box.sandbox_id}'"
    with before_each_insert(server, "egress_audit", for_each_record, of_the_flood):
        assert run(box, look_up("flood", count)) == ""
        assert run(quiet, look_up("quiet", 3)) == ""
        if for_each_record == OVERFLOW:
            assert audited(server, box) == []
        quiet.kill()
        assert server.gateway_pids()[: len(gateway)] == gateway
        assert looked_up(server, quiet) == names("quiet", 3)
    box.kill()
    assert looked_up(server, box) == names("flood", count)


@pytest.mark.slow
def test_records_over_the_rate_are_counted_while_the_sandbox_runs(server, box):
    before = missing_by_the_metric(server)
    assert run(box, look_up("a", 30_000)) == ""

    def accounted_for():
        lines = audited(server, box)
        return sum(line["missing"] or 1 for line in lines) == 30_000 and lines

    gaps = [line for line in eventually(accounted_for) if line["verdict"] == "dropped"]
    missing = sum(line["missing"] for line in gaps)
    assert missing_by_the_metric(server) - before == missing > 0
    assert f"missing={gaps[0]['missing']}" in server.space("audit", "--sandbox", box.sandbox_id)
    suggestion = server.space("audit", "--sandbox", box.sandbox_id, "--suggest")
    assert f"{missing} records are missing" in suggestion


@pytest.mark.parametrize("signal", ["KILL", pytest.param("TERM", marks=pytest.mark.slow)])
def test_records_outlast_a_failing_database_and_the_server(server, box, signal):
    outages = server.log().count("Holding sandbox records")
    with failing(server, "egress_audit"), failing(server, "sandbox_logs"):
        holder = box.commands.run(f"exec 3<> /dev/tcp/{A}/{BANNER}; cat <&3", background=True)
        next(iter(holder))
        holder.disconnect()
        assert run(box, look_up("early", 500)) == ""
        eventually(lambda: server.log().count("Holding sandbox records") > outages)
        assert run(box, look_up("late", 20)) == ""
        server.stop(signal)
    server.start()
    eventually(lambda: "late19.test" in looked_up(server, box))
    box.kill()
    assert looked_up(server, box) == names("early", 500) + names("late", 20)
    connection = [line["verdict"] for line in audited(server, box) if line["kind"] == "tcp"]
    assert connection == ["allowed", "closed"]
    said = collections.Counter(server.sandbox_log(box).splitlines())
    assert said[f"Process {holder.pid} started."] == 1


@pytest.mark.slow
@pytest.mark.parametrize("signal", ["CONT", "KILL"])
def test_the_gateway_keeps_what_it_decides_while_the_server_is_stopped(server, box, signal):
    done = f"/proc/{server.pids(box, 'agent/')[0]}/root/tmp/done"
    script = f"kill -STOP $$; {look_up('a', 2000)} && touch /tmp/done"
    box.commands.run(script, background=True).disconnect()
    (shell,) = server.pids(box, "workload/")
    eventually(lambda: "(stopped)" in server.host.sh(f"cat /proc/{shell}/status"))
    server.host.sh(f"kill -STOP {server.pid}; kill -CONT {shell}")
    try:
        eventually(lambda: server.host.run(f"test -e {done}")[0] == 0)
    finally:
        server.host.sh(f"kill -{signal} {server.pid}")
    if signal == "KILL":
        server.wait_until_ended()
        server.start()
    box.kill()
    assert looked_up(server, box) == names("a", 2000)


@pytest.mark.slow
@pytest.mark.parametrize("with_the_server", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_gateway_that_is_killed_leaves_a_trace(server, box, with_the_server):
    gateway = " ".join(map(str, server.gateway_pids()))
    if with_the_server:
        server.host.sh(f"kill -STOP {gateway}")
        server.stop("KILL")
    server.host.sh(f"kill -KILL {gateway}")
    if with_the_server:
        server.start()
    (line,) = eventually(lambda: audited(server, box))
    assert (line["verdict"], line["missing"]) == ("dropped", None)
    assert "ended abruptly" in line["rule"]


TWO_WORKERS = pytest.mark.parametrize("server", [("--gateway-workers", "2")], indirect=True)


@pytest.fixture
def on_two_workers(server, box, create):
    """The second worker starts with the first sandbox, and gets the next once it is ready."""
    _, second = eventually(lambda: len(pids := server.gateway_pids()) == 2 and pids)
    state = f"ps -p {second} -o uid=,state="  # It gives up root, says so, and goes to sleep.
    eventually(lambda: re.fullmatch(r"\d{6,} +S", server.host.sh(state).strip()))
    return box, create(server, network=only(A))


@TWO_WORKERS
def test_a_worker_that_is_killed_harms_only_its_own_sandboxes(server, on_two_workers):
    hold = f"exec 3<> /dev/tcp/{A}/{BANNER}; read x <&3; echo $x; cat <&3; echo cut"
    spared, hit = on_two_workers
    holders = [each.commands.run(hold, background=True) for each in on_two_workers]
    for each in holders:
        next(iter(each))
    server.host.sh(f"kill -KILL {server.gateway_pids()[1]}")

    assert holders[1].wait().stdout == "welcome\ncut\n"
    eventually(lambda: run(hit, f"head -1 < /dev/tcp/{A}/{BANNER}") == "welcome\n")
    assert "dropped" in [line["verdict"] for line in audited(server, hit)]
    assert [line["verdict"] for line in eventually(lambda: audited(server, spared))] == ["allowed"]
    assert [each.pid for each in spared.commands.list()] == [holders[0].pid]


@pytest.mark.slow
@TWO_WORKERS
def test_every_workers_records_outlast_the_server(server, on_two_workers):
    with failing(server, "egress_audit"):
        for each in on_two_workers:
            assert run(each, look_up("a", 300)) == ""
        server.stop("KILL")
    server.start()
    for each in on_two_workers:
        each.kill()
        assert looked_up(server, each) == names("a", 300)
