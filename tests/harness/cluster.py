"""A real cluster: API replicas behind a load balancer, nodes, PostgreSQL and S3."""

import contextlib
import json
import os
import shlex
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import obstore

from core.storage import pack
from tests.harness import stores, subnet
from tests.harness.hosts import ThisMachine
from tests.harness.servers import Endpoint, Server, eventually, installed

# With these, a few sandboxes outweigh all else that placement goes by.
SMALL_NODES, MOST_STRAYS = ("--max-sandboxes", "20"), 20
LOG_SHOWN = 20_000
FAILOVER = 180  # Seconds without PostgreSQL in which default settings must freeze nothing.


class Process(Server):
    """An API replica or a node. Clients reach neither but through the `Cluster`."""

    def __init__(self, cluster, role, *arguments):
        super().__init__(*arguments)
        self.cluster, self.role, self.name = cluster, role, f"{role}-{self.port}"
        status = f"{self.host.address}:{self.port + 1000}"
        self.url = f"http://{status}"
        self.flags += ["--role", role, "--status-listen", status, "--node-name", self.name]
        self.environment += f" {cluster.variables}"
        if role == "api":
            self.environment += f" {shlex.join(stores.AS_NOBODY)}"

    def start(self):
        self.launch()
        self.wait_until_ready()


class Cluster(Endpoint):
    def __init__(self, stack, postgres, s3, runtime, flags):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().__init__(f"http://127.0.0.1:{listener.getsockname()[1]}")
        self.postgres, self.s3, self.runtime = postgres, s3, runtime
        self.replicas, self.nodes = [], []
        self._stack, self._flags = stack, flags
        settings = {
            "SPACE_DATABASE_URL": postgres.url,
            "SPACE_CLUSTER_KEY": os.urandom(32).hex(),
            "SPACE_BUCKET": s3.bucket,
            "SPACE_S3_ENDPOINT": s3.endpoint,
            "SPACE_PUBLIC_URL": self.url,
        }
        pairs = (settings | s3.variables).items()
        self.variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in pairs)
        stack.enter_context(subnet.balancing(listener, self.replicas))

    def add(self, role, *flags, host=None):
        """In a network namespace of its own, unless it is given a host. It is still to start."""
        host = host or self._stack.enter_context(subnet.neighbour())

        def make(*arguments):
            return Process(self, role, *arguments)

        process = self._stack.enter_context(
            installed(host, self.runtime, *self._flags, *flags, kind=make)
        )
        (self.replicas if role == "api" else self.nodes).append(process)
        return process

    def space(self, *words):
        return ThisMachine().sh(f"{self.variables} {shlex.join([ThisMachine.space, *words])}")

    def through(self, replica):
        """Like `options`, but past the load balancer."""
        url = f"http://{replica.host.address}:{replica.port}"
        return self.options | {"api_url": url, "sandbox_url": url}

    def members(self):
        return {each["name"]: each for each in json.loads(self.space("nodes", "--json"))}

    def owner(self, sandbox):
        query = "SELECT name FROM nodes JOIN sandboxes s ON node_id = nodes.id WHERE s.id = %s"
        names = [name for (name,) in self.postgres.query(query, sandbox.sandbox_id)]
        return next((node for node in self.nodes if node.name in names), None)

    def other_than(self, node):
        return next(each for each in self.nodes if each is not node)

    def create_on(self, node, **arguments):
        """No request can name a node, so this creates until the others are the fuller."""
        with contextlib.ExitStack() as strays:
            for _ in range(MOST_STRAYS):
                if self.owner(sandbox := self.create(**arguments)) is node:
                    return sandbox
                strays.enter_context(sandbox)
        raise AssertionError(f"{node.name} was given none of {MOST_STRAYS} sandboxes")

    def lose(self, node):
        """Kills a node, and brings the end of its lease forward so that no test waits for it."""
        node.cut_power()
        self.postgres.query("UPDATE nodes SET lease = 0 WHERE name = %s", node.name)
        query = "SELECT 1 FROM nodes WHERE name = %s"
        eventually(lambda: not self.postgres.query(query, node.name), 120)

    def kill_sandboxes(self):
        while found := self.api.get("/v2/sandboxes").raise_for_status().json():
            for each in found:
                assert self.api.delete(f"/sandboxes/{each['sandboxID']}").status_code in (204, 404)

    def restore(self):
        """Undoes whatever a test has broken, and waits until every node takes work."""
        for store in (self.postgres, self.s3):
            if not store.is_running():
                store.start()
        for process in (*self.nodes, *self.replicas):
            process.host.reconnect()
            if not process.pid:
                process.start()
        eventually(lambda: self.capacity().get("nodes") == len(self.nodes), 120)

    def check_has_no_trace(self, canary, sandbox):
        """In the records, logs, metrics or bucket. The sandbox has the canary, and is suspended."""
        tables = self.postgres.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        rows = str([self.postgres.query(f'SELECT * FROM "{name}"') for (name,) in tables])
        assert sandbox.sandbox_id in rows
        assert canary not in rows
        for each in (*self.nodes, *self.replicas):
            assert canary not in each.log()
            assert not each.pid or canary not in httpx.get(f"{each.url}/metrics", timeout=60).text
        keys = self.s3.sizes()
        assert any(sandbox.sandbox_id in key for key in keys)
        for key in keys:
            content = bytes(obstore.get(self.s3.store, key).bytes())
            assert not content.startswith(pack.FORMAT)  # Compression alone would hide the canary.
            assert canary.encode() not in content

    def capacity(self):
        return httpx.get(f"{self.replicas[0].url}/capacity", timeout=60).json()


@contextlib.contextmanager
def running(outside, runtime, *flags, replicas=2, nodes=(None, None), kms=None):
    """`nodes` has the host of each, or None for a namespace of its own."""
    with contextlib.ExitStack() as stack:
        postgres, s3 = (
            stack.enter_context(start(outside, stack.enter_context(subnet.neighbour())))
            for start in (stores.postgres, stores.s3)
        )
        cluster = Cluster(stack, postgres, s3, runtime, flags)
        cluster.variables += f" {kms.variables(subnet.ROUTER)}" if kms else ""
        processes = [cluster.add("node", host=host) for host in nodes]
        processes += [cluster.add("api") for _ in range(replicas)]
        with ThreadPoolExecutor() as threads:
            list(threads.map(Process.start, processes))
        for node in cluster.nodes if runtime == "container" else ():
            node.give_back_spare_disk()
        cluster.use(cluster.space("env"))
        try:
            eventually(lambda: httpx.get(f"{cluster.url}/health", timeout=60).is_success, 120)
            yield cluster
        finally:
            for process in (*cluster.nodes, *cluster.replicas):
                print(f"The log of {process.name} ends:", process.log()[-LOG_SHOWN:], sep="\n")
            for node in cluster.nodes:  # Or each would first move what is left to the next.
                node.stop("KILL")
