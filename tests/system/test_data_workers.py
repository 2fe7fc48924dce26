"""The processes that share the traffic into sandboxes on a large host.

With TEST_DATA_WORKERS=2, the other tests run on workers too. One that expects a key's revocation to
reach two connections at the same moment can then fail, since each worker hears of it separately.
"""

import contextlib
import itertools
import os
import shlex
import socket
import threading
import time

import httpx
import pytest
from e2b import CommandExitException

from core.machines import ports
from core.teams import credentials
from tests.harness import native
from tests.harness.guest_ports import client, echoes_over_websocket, listen
from tests.harness.hosts import ThisMachine
from tests.harness.key_changes import Holder
from tests.harness.ledger import NO_POOLS
from tests.harness.servers import eventually, serving

NEVER_ANSWERS = (
    "import socket, time; s = socket.create_server(('', 8000), backlog=2000); time.sleep(99)"
)


@pytest.fixture(scope="module")
def server(internet):
    flags = "--data-workers", "2", "--open-sandboxes", "on", *NO_POOLS
    with serving(ThisMachine(), "container", *flags) as server:
        server.give_back_spare_disk()
        yield server


@pytest.fixture
def box(server):
    with server.create() as sandbox:
        yield sandbox


@contextlib.contextmanager
def stopped(server, pid):
    server.host.sh(f"kill -STOP {pid}")
    try:
        yield
    finally:
        server.host.run(f"kill -CONT {pid}")


def on_each_worker(server, box):
    """Connections are dealt in turn."""
    clients = [server.envd(box) for _ in range(2)]
    for each in clients:
        assert each.get("/health").status_code == 204
    return clients


def test_files_and_ports_are_served_while_the_server_stands_still(server, box):
    box.files.write("index.html", "served")
    box.commands.run("python3 -m http.server 8000", background=True)
    clients, port = on_each_worker(server, box), {"E2b-Sandbox-Port": "8000"}
    eventually(lambda: clients[0].get("/", headers=port).is_success)
    with stopped(server, server.pid):
        for each in clients:
            assert each.get("/files?path=index.html").text == "served"
            assert each.get("/", headers=port).text == "served"
            assert each.get("/envs", headers={"X-Access-Token": ""}).status_code == 401


def test_a_worker_that_is_killed_harms_only_its_own_connections(server, box):
    box.commands.run("head -c 100M /dev/zero > large")
    before = server.data_worker_pids()
    with contextlib.ExitStack() as stack:
        downloads = [
            stack.enter_context(each.stream("GET", "/files?path=large"))
            for each in on_each_worker(server, box)
        ]
        server.host.sh(f"kill -KILL {before[0]}")
        sizes = []
        for download in downloads:
            with contextlib.suppress(httpx.TransportError):
                sizes.append(sum(map(len, download.iter_raw())))
    assert sizes == [100 * 2**20]
    assert server.envd(box).get("/health").status_code == 204
    eventually(lambda: len({*server.data_worker_pids()} - {*before}) == 1)
    assert box.pause()


def test_a_sandboxs_limit_holds_over_all_workers_and_a_dead_ones_part_is_freed(server, box):
    box.commands.run("exec python3 -c " + shlex.quote(NEVER_ANSWERS), background=True)
    with contextlib.ExitStack() as stack:

        def ask():
            tcp = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            tcp.sendall(f"GET / HTTP/1.1\r\nHost: 8000-{box.sandbox_id}.x\r\n\r\n".encode())
            return tcp

        def held():
            return int(box.commands.run("ss -Htn state established sport 8000 | wc -l").stdout)

        eventually(lambda: ":8000" in box.commands.run("ss -Hltn").stdout)
        for _ in range(ports.MAX_CONNECTIONS):
            ask()
        eventually(lambda: held() == ports.MAX_CONNECTIONS)
        for _ in range(2):
            (one_more := ask()).settimeout(30)
            assert one_more.recv(12) == b"HTTP/1.1 429"

        before = server.data_worker_pids()
        server.host.sh(f"kill -KILL {before[0]}")
        eventually(lambda: len({*server.data_worker_pids()} - {*before}) == 1)
        left = held()
        assert 0 < left < ports.MAX_CONNECTIONS
        ask()
        eventually(lambda: held() == left + 1)


def test_no_write_is_acknowledged_after_a_pause_has_been(server, box):
    refused_after, is_paused = [], threading.Event()

    def write(client):
        for number in itertools.count():
            was_paused = is_paused.is_set()
            answer = client.post(f"/files?path={number}", files={"file": b"a"})
            if was_paused:
                refused_after.append(answer.status_code)
                return

    writers = [threading.Thread(target=write, args=[each]) for each in on_each_worker(server, box)]
    for each in writers:
        each.start()
    eventually(lambda: box.files.exists("9"))
    assert box.pause()
    is_paused.set()
    for each in writers:
        each.join()
    assert refused_after == [502, 502]
    assert box.connect().files.read("0") == "a"


@pytest.mark.slow
def test_a_pause_kills_a_worker_that_does_not_obey(internet):
    with serving(ThisMachine(), "container", "--data-workers", "2", *NO_POOLS) as server:
        box = server.create()
        on_each_worker(server, box)
        with stopped(server, stuck := server.data_worker_pids()[0]):
            # Of two new connections, one goes to the worker that still runs.
            for _ in range(2):
                with contextlib.suppress(httpx.ReadTimeout):
                    url, headers = f"{server.url}/sandboxes/{box.sandbox_id}", server.api.headers
                    with httpx.Client(base_url=url, headers=headers) as api:
                        api.get(url, timeout=1)
                        assert api.post(f"{url}/pause", timeout=60).status_code == 204
                        break
            assert stuck not in server.data_worker_pids()
        assert httpx.get(url, headers=headers).json()["state"] == "paused"


def test_the_log_has_what_commands_did_on_a_worker(server, box):
    box.commands.run("true")
    with pytest.raises(CommandExitException):
        box.commands.run("exit 3")
    assert server.sandbox_log(box).count("ended with status") == 2
    timeline = server.api.get(f"/v1/sandboxes/{box.sandbox_id}/timeline").json()["items"]
    assert [each["command"] for each in timeline if "command" in each] == ["exit 3"]
    assert server.envd(box).get("/metrics").json()["mem_total"] > 0


def test_a_sandbox_that_a_new_key_opened_is_open_at_once(server):
    holder = Holder(server, native.operator(server), "default")
    made = holder.api.post("/sandboxes", json={"templateID": "base"}).json()
    for _ in range(2):
        answer = httpx.get(
            f"{server.url}/files?path=/etc/hostname", headers={"E2b-Sandbox-Id": made["sandboxID"]}
        )
        assert answer.status_code == 200
    holder.api.delete(f"/sandboxes/{made['sandboxID']}")


def test_what_a_worker_forwards_is_served_alike(server):
    """A quota on requests sends all of a team's traffic through the server."""
    holder = Holder(server, operator := native.operator(server), "counted")
    native.ok(operator.patch("/v1/quotas/counted", json={"requests": 1000}))
    time.sleep(2 * credentials.INTERVAL)
    with server.create(api_key=holder.api.headers["X-API-Key"]) as box:
        box.files.write("large", data := os.urandom(3 * 2**20))
        assert box.files.read("large", "bytes") == data
        listen(box, "0.0.0.0", 8000)
        assert client(server, box, 8000).post("/", content=data).json()["received"] == len(data)
        assert echoes_over_websocket(server, box, 8000)


def test_the_workers_end_with_their_server_and_the_next_one_has_its_own(server, box):
    on_each_worker(server, box)
    old = server.data_worker_pids()
    server.stop("KILL")
    eventually(lambda: not server.host.run(f"ps -o state= -p {old[0]},{old[-1]} | grep -v Z")[1])
    server.start()
    assert len(server.data_worker_pids()) == 2
    assert server.connect(box.sandbox_id).commands.run("echo back").stdout == "back\n"
