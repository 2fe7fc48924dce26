"""Whatever one team does, another is served. The benchmark `teams` times the same in full."""

import contextlib
import http.client
import os
import re
import select
import socket
from pathlib import Path

import pytest

from core.host import cgroups
from core.storage.data_dir import DataDir
from core.teams import budget
from tests.harness import native, noise
from tests.harness.guests import curl, only
from tests.harness.hosts import ThisMachine
from tests.harness.marks import slow_except
from tests.harness.native import ok
from tests.harness.servers import eventually, installed

DESCRIPTORS = 2000  # So that one sandbox's connections could take all of the gateway's.
MOST_GROWTH_MB = {"input": 450, "unread": 400}
OTHERWISE_MB = 60


@pytest.fixture(scope="module")
def server(internet):
    with installed(ThisMachine(), "container", "--max-sandboxes", "10") as server:
        server.environment = f"prlimit --nofile={DESCRIPTORS}"
        server.start()
        server.give_back_spare_disk()
        yield server


@pytest.fixture(scope="module")
def key(server):
    return server.space("keys", "create", "--team", "noisy")


@pytest.fixture(scope="module")
def quiet(server):
    with server.create(network=only("*.a.test")) as sandbox:
        yield sandbox


def check_served(quiet):
    assert quiet.get_info().sandbox_id == quiet.sandbox_id
    assert "received" in curl(quiet, "https://x.a.test/")
    reader = quiet.commands.run("head -c 8M | wc -c", background=True, stdin=True)
    quiet.commands.send_stdin(reader.pid, "x" * 2**23)
    assert reader.wait().stdout == f"{2**23}\n"


def weight_of(server, sandbox_id):
    name = DataDir(Path(server.data_dir)).cgroup.child(sandbox_id).name
    directory = cgroups.ROOT / ("" if cgroups.is_v2() else "cpu") / name
    if (directory / "cpu.idle").read_text() == "1\n":
        return 0
    if cgroups.is_v2():
        return int((directory / "cpu.weight").read_text())
    return int((directory / "cpu.shares").read_text()) // 10


@pytest.mark.parametrize("name", slow_except(noise.NAMES, *set(noise.NAMES) - {"unread"}))
def test_the_other_team_is_served(server, key, quiet, name):
    check_served(quiet)
    Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # This resets the peak.
    before = server.memory_mb()
    with noise.made(server, key, "small", name):
        check_served(quiet)
        CHECKS.get(name, lambda *_: None)(server, {"X-API-Key": key}, quiet)
        assert server.memory_mb("VmHWM") < before + MOST_GROWTH_MB.get(name, OTHERWISE_MB)
    assert "gateway ended" not in server.log()


def the_share_is_named(server, noisy, _):
    newest = "/v1/audit?order=newest"
    eventually(lambda: "the team's share" in server.api.get(newest, headers=noisy).text)


def the_team_weighs_less_than_the_quiet_one(server, noisy, quiet):
    ids = [each["id"] for each in ok(server.api.get("/v1/sandboxes", headers=noisy))["items"]]
    eventually(lambda: sum(weight_of(server, each) for each in ids) < cgroups.FULL_WEIGHT / 4)
    eventually(lambda: weight_of(server, quiet.sandbox_id) == cgroups.FULL_WEIGHT)


def stalled_streams_are_few_and_small(server, *_):
    def queues():
        lines = Path("/proc/thread-self/net/tcp").read_text()
        own = re.findall(rf":{server.port:04X} \S+ 01 (\w+):", lines)
        return [size for size in (int(each, 16) for each in own) if size]

    eventually(lambda: 200 < len(queues()) <= budget.MAX_STALLED)
    assert max(queues()) < 2**19


CHECKS = {
    "connections": the_share_is_named,
    "cpu": the_team_weighs_less_than_the_quiet_one,
    "unread": stalled_streams_are_few_and_small,
}


def test_the_server_and_its_gateway_go_first_for_as_long_as_a_team_fills_the_cpus(
    server, key, quiet
):
    def policies():
        pids = server.pid, *server.gateway_pids()
        return {os.sched_getscheduler(pid) & ~os.SCHED_RESET_ON_FORK for pid in pids}

    with contextlib.ExitStack() as noisy:
        for _ in range(min(len(os.sched_getaffinity(0)), 8)):
            sandbox = noisy.enter_context(server.create(api_key=key))
            sandbox.commands.run("yes > /dev/null & yes > /dev/null", background=True)
        eventually(lambda: policies() == {os.SCHED_RR})
        with server.create() as started_meanwhile:
            assert "SCHED_OTHER" in started_meanwhile.commands.run("chrt -p $$").stdout
    eventually(lambda: policies() == {os.SCHED_OTHER})


def test_idle_connections_make_way(server, quiet):
    count = DESCRIPTORS // 4 * (len(server.data_worker_pids()) or 1)  # Each has its own files.
    idle = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(count)]
    try:
        idle[0].settimeout(30)
        assert idle[0].recv(1) == b""
        check_served(quiet)
    finally:
        for each in idle:
            each.close()


OPENINGS = {
    "nothing": "",
    "half a handshake": "\x16",
    "HTTP/2": "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    "no key": "GET /health HTTP/1.1\r\nHost: a\r\n\r\n",
    "a visit to its port": "GET / HTTP/1.1\r\nHost: 8000-{sandbox}.localhost\r\n\r\n",
    "a wrong signature": "GET /files?signature=junk HTTP/1.1\r\nHost: a\r\n\r\n",
    "wrong keys": "GET /sandboxes HTTP/1.1\r\nHost: a\r\nX-API-Key: junk\r\n\r\n" * 2,
    "another team's key": "GET /sandboxes HTTP/1.1\r\nHost: a\r\nX-API-Key: {key}\r\n\r\n",
}


@pytest.mark.parametrize("opening", OPENINGS)
def test_a_flood_of_connections_closes_only_its_own(server, key, quiet, opening):
    def ask():
        kept.request("GET", f"/sandboxes/{quiet.sandbox_id}", headers=own_key)
        assert quiet.sandbox_id.encode() in kept.getresponse().read()

    own_key = {"X-API-Key": server.env["E2B_API_KEY"]}
    with contextlib.ExitStack() as held:
        kept = http.client.HTTPConnection("127.0.0.1", server.port)
        held.callback(kept.close)
        ask()
        flood = select.poll()
        for _ in range(DESCRIPTORS // 4 * (processes := len(server.data_worker_pids()) or 1)):
            each = held.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            each.sendall(OPENINGS[opening].format(key=key, sandbox=quiet.sandbox_id).encode())
            flood.register(each, select.POLLRDHUP)
        surplus = (DESCRIPTORS // 4 - DESCRIPTORS // 5) * processes
        eventually(lambda: len(flood.poll(0)) >= surplus, 30)  # Sooner than any would time out.
        ask()


def test_the_last_places_are_for_other_teams(server, key, quiet):
    greedy = native.team(server, "greedy")
    answers = [greedy.post("/v1/sandboxes") for _ in range(9)]
    assert [each.status_code for each in answers] == [201] * 8 + [429]
    assert "the last 1 are for other teams" in answers[-1].text
    ok(server.api.post("/v1/sandboxes", headers={"X-API-Key": key}))
