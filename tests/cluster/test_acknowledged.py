"""Every byte that a cluster acknowledges is checked against a model, under default settings.

Clients write, pause, snapshot, fork and roll back at random, through a failover of PostgreSQL and
the loss of a node. A sandbox must have exactly the files that its client was told of. Only the loss
of its node may set it back, and then only to its last pause, snapshot, fork or rollback.
"""

import collections
import contextlib
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from core.model.settings import Settings
from tests.harness import census, counter
from tests.harness import cluster as clusters
from tests.harness.servers import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]

SEED, CLIENTS, STEPS_BETWEEN_FAULTS = 12, 4, 25
LEASE = Settings().node_lease
PATIENCE, LIFETIME = 3 * LEASE, 3000
PATHS = [f"/home/user/file-{number}" for number in range(5)]
MOST_FORKS, MOST_SNAPSHOTS = 2, 3  # That a client keeps in mind.
NOT_RUNNING = re.compile("is paused|only a running sandbox")
SIZES = (0, 1, 4096, 70_000, 1_500_000)


class NotRunning(Exception):
    pass


class Client:
    """One sandbox, and the model of it."""

    def __init__(self, cluster, http, node, seed):
        self.cluster, self.http, self.random = cluster, http, random.Random(f"{SEED}-{seed}")
        self.sandbox = cluster.create_on(node, timeout=LIFETIME)
        self.id, self.counts = self.sandbox.sandbox_id, collections.Counter()
        self.files, self.snapshots, self.forks, self.tokens = {}, {}, {}, {}
        self.stored = []  # What a loss may leave: the last acknowledged save, or any tried since.
        self.patience = PATIENCE
        self.at(self.id, "")  # Its token, while the database can still give that.
        self.pause()
        self.connect()

    def step(self):
        weights = {self.write: 8, self.pause: 3, self.suspend: 1, self.snapshot: 2, self.fork: 1}
        weights[self.roll_back] = 2 if self.snapshots else 0
        (action,) = self.random.choices(list(weights), list(weights.values()))
        try:
            action()
        except NotRunning:
            assert self.losses() > self.counts["losses"], f"{self.id} stopped for no reason"
        self.check()
        self.counts.update([action.__name__, "steps"])

    def write(self):
        path, content = self.random.choice(PATHS), self.random.randbytes(self.random.choice(SIZES))
        self.call("POST", "/files", files={"file": content}, **self.at(self.id, path))
        self.files = self.files | {path: content}

    def pause(self, memory=True):
        self.stored.append(self.files)
        with contextlib.suppress(NotRunning):  # By an earlier try, or by a loss.
            self.call("POST", f"/sandboxes/{self.id}/pause", json={"memory": memory})
            self.stored = [self.files]

    def suspend(self):
        self.pause(memory=False)

    def snapshot(self):
        self.stored.append(self.files)
        name = self.call("POST", f"/v1/sandboxes/{self.id}/snapshots").json()["name"]
        self.stored, self.snapshots[name] = [self.files], self.files
        if len(self.snapshots) > MOST_SNAPSHOTS:
            del self.snapshots[next(iter(self.snapshots))]

    def fork(self):
        self.stored.append(self.files)
        reply = self.call("POST", f"/v1/sandboxes/{self.id}/fork", json={"timeout": LIFETIME})
        self.stored, self.forks[reply.json()["sandboxes"][0]["id"]] = [self.files], self.files
        if len(self.forks) > MOST_FORKS:
            self.check_fork(next(iter(self.forks)))

    def roll_back(self):
        name = self.random.choice(list(self.snapshots))
        self.stored.append(self.snapshots[name])
        self.call("POST", f"/v1/sandboxes/{self.id}/rollback", json={"snapshot": name})
        self.files = self.snapshots[name]
        self.stored = [self.files]

    def connect(self):
        self.call("POST", f"/sandboxes/{self.id}/connect", json={"timeout": LIFETIME})

    def check(self):
        found = self.read(self.id)
        if found != self.files:
            assert self.losses() > self.counts["losses"], f"{self.id} has changed for no reason"
            is_stored = found in self.stored  # Apart, so that a failure does not print megabytes.
            assert is_stored, f"{self.id} has lost what was stored"
            self.files = found
            self.counts["set back"] += 1
            self.counts["losses"] = self.losses()

    def check_fork(self, fork_id):
        is_whole = self.read(fork_id) == self.forks.pop(fork_id)
        assert is_whole, f"fork {fork_id} has changed"
        self.http.delete(f"/sandboxes/{fork_id}")

    def check_copies(self):
        for fork_id in list(self.forks):
            self.check_fork(fork_id)
        for name, files in self.snapshots.items():
            with self.cluster.create(template=name) as copy:
                is_whole = self.read(copy.sandbox_id) == files
                assert is_whole, f"snapshot {name} has changed"

    def read(self, sandbox_id):
        for _ in range(2):  # Its node may be lost in the middle.
            with contextlib.suppress(NotRunning):
                self.call("POST", f"/sandboxes/{sandbox_id}/connect", json={"timeout": LIFETIME})
                replies = {p: self.call("GET", "/files", **self.at(sandbox_id, p)) for p in PATHS}
                found = {path: each.content for path, each in replies.items() if each.is_success}
                self.counts["bytes checked"] += sum(map(len, found.values()))
                return found
        raise AssertionError(f"{sandbox_id} does not resume")

    def losses(self):
        query = "SELECT 1 FROM sandbox_logs WHERE sandbox_id = %s AND message LIKE %s"
        return len(self.cluster.postgres.query(query, self.id, "Its node was lost%"))

    def at(self, sandbox_id, path):
        if sandbox_id not in self.tokens:
            detail = self.call("GET", f"/sandboxes/{sandbox_id}").json()
            self.tokens[sandbox_id] = detail["envdAccessToken"]
        headers = {"E2b-Sandbox-Id": sandbox_id, "X-Access-Token": self.tokens[sandbox_id]}
        return {"params": {"path": path}, "headers": headers}

    def call(self, method, route, **arguments):
        """Tries again for as long as the cluster says to."""
        deadline = time.monotonic() + self.patience
        while (reply := self.http.request(method, route, **arguments)).status_code == 503:
            assert time.monotonic() < deadline, f"{method} {route} still fails: {reply.text}"
            self.counts["503"] += 1
            time.sleep(0.5)
        if reply.is_success or (method, route, reply.status_code) == ("GET", "/files", 404):
            return reply
        if reply.status_code == 502 or NOT_RUNNING.search(reply.text):
            raise NotRunning
        raise AssertionError(f"{method} {route}: {reply.status_code} {reply.text}")


@contextlib.contextmanager
def at_work(clients):
    """Yields a function that waits until each client has taken some more steps."""
    stopping = threading.Event()

    def work(client):
        while not stopping.wait(0.5):
            client.step()

    def carry_on():
        def has_got_there():
            for worker in filter(lambda each: each.done(), workers):
                worker.result()
            return all(client.counts["steps"] >= goal for client, goal in goals.items())

        goals = {client: client.counts["steps"] + STEPS_BETWEEN_FAULTS for client in clients}
        eventually(has_got_there, PATIENCE)

    with ThreadPoolExecutor(len(clients)) as threads:
        workers = [threads.submit(work, client) for client in clients]
        try:
            yield carry_on
        finally:
            stopping.set()
    for worker in workers:
        worker.result()


def fail_over(cluster, witnesses):
    """The database crashes and its packets vanish. The witnesses must serve throughout."""
    owners = {witness: cluster.owner(witness.sandbox) for witness in witnesses}
    for witness in witnesses:
        counter.start(witness.sandbox)
        witness.patience = clusters.FAILOVER / 2

    def work_until(is_over):
        while not is_over():
            for witness, node in owners.items():
                assert census.runs_on(node, witness.id)
                witness.write()
                witness.counts["writes in the outage"] += 1
            time.sleep(1)

    cluster.postgres.host.cut_off()
    cluster.postgres.stop()
    try:
        end = time.monotonic() + clusters.FAILOVER
        work_until(lambda: time.monotonic() > end)
    finally:
        cluster.postgres.host.reconnect()
        cluster.postgres.start()
    beats = cluster.postgres.query("SELECT id, beat FROM nodes")
    work_until(lambda: not set(beats) & set(cluster.postgres.query("SELECT id, beat FROM nodes")))
    for witness in witnesses:
        assert counter.add(witness.sandbox, 1) == 1
        witness.patience = PATIENCE
        witness.check()


def lose(cluster, node, new_client):
    """Each sleeper's last act is a save of a different kind, so the loss must cost it nothing."""
    sleepers = []
    for save in (Client.pause, Client.snapshot, Client.fork, Client.roll_back):
        sleepers.append(sleeper := new_client(node, save.__name__))
        for action in (Client.write, Client.snapshot, Client.write, Client.write, save):
            action(sleeper)
    assert {cluster.owner(each.sandbox) for each in sleepers} == {node}
    node.host.cut_off()
    eventually(lambda: cluster.owner(sleepers[0].sandbox) is None or time.sleep(1), PATIENCE)
    assert census.running_on(node) == set()
    for sleeper in sleepers:
        sleeper.check()
        assert (sleeper.losses(), sleeper.counts["set back"]) == (1, 0)
    return sleepers


def test_no_acknowledged_byte_is_lost_in_a_failover_or_with_a_node(outside, internet):
    with (
        clusters.running(outside, "container") as cluster,
        httpx.Client(base_url=cluster.url, headers=cluster.api.headers, timeout=PATIENCE) as http,
        census.taken(cluster.nodes),
    ):

        def new_client(node, seed):
            return Client(cluster, http, node, seed)

        eventually(lambda: cluster.capacity().get("nodes") == len(cluster.nodes), 120)
        busy = [new_client(cluster.nodes[each % 2], each) for each in range(CLIENTS)]
        witnesses = [new_client(node, f"witness {n}") for n, node in enumerate(cluster.nodes)]
        with at_work(busy) as carry_on:
            carry_on()
            fail_over(cluster, witnesses)
            carry_on()
            assert not any(client.losses() for client in (*busy, *witnesses))
            sleepers = lose(cluster, cluster.nodes[0], new_client)
            for witness in witnesses:
                witness.check()
            carry_on()
            cluster.restore()
            carry_on()
        for client in (everyone := (*busy, *witnesses, *sleepers)):
            client.check()
            client.check_copies()
        counts = sum((client.counts for client in everyone), collections.Counter())
        print("What the clients did:", dict(counts))
        assert witnesses[0].counts["set back"] == 1  # So the model does notice a missing write.
        kinds = ("write", "pause", "suspend", "snapshot", "fork", "roll_back", "503")
        assert all(counts[each] for each in kinds)
