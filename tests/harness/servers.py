"""A real `space serve`, from its start to the removal of its last trace."""

import contextlib
import itertools
import os
import re
import shlex
import time
from pathlib import Path

import httpx
from e2b import Sandbox

from core.storage.data_dir import DataDir
from tests.harness.hosts import ThisMachine

_ports = itertools.count(7710)


def eventually(condition, seconds=30):
    """Waits for `condition()` to be true, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)
    return value


class Endpoint:
    """A server or a cluster, as its clients see it."""

    def __init__(self, url):
        self.url = url
        self.created = []

    def use(self, exports):
        self.env = dict(re.findall(r"^export (\w+)=(.*)$", exports, re.MULTILINE))
        self.api = httpx.Client(
            base_url=self.url, headers={"X-API-Key": self.env["E2B_API_KEY"]}, timeout=240
        )

    @property
    def options(self):
        """What points one SDK call at this server."""
        return {
            "api_key": self.env["E2B_API_KEY"],
            "api_url": self.url,
            "sandbox_url": self.url,
            "domain": self.env["E2B_DOMAIN"],
            "request_timeout": 240,
        }

    def create(self, **arguments):
        sandbox = Sandbox.create(**{"timeout": 900, **self.options, **arguments})
        self.created.append(sandbox.sandbox_id)
        return sandbox

    def connect(self, sandbox_id):
        return Sandbox.connect(sandbox_id, **self.options)

    def envd(self, sandbox):
        """A plain HTTP client with a sandbox's credentials."""
        token = self.api.get(f"/sandboxes/{sandbox.sandbox_id}").json()["envdAccessToken"]
        headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "X-Access-Token": token}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60)

    def sandbox_log(self, sandbox):
        lines = self.api.get(f"/v2/sandboxes/{sandbox.sandbox_id}/logs").json()["logs"]
        return "\n".join(line["message"] for line in lines)


class Server(Endpoint):
    def __init__(self, host, runtime, directory, log, flags):
        self.port = next(_ports)
        super().__init__(f"http://{host.address}:{self.port}")
        self.host = host
        self.runtime = runtime
        self.data_dir = f"{directory}/data"
        self.pid = None
        self.environment = ""  # Beyond its host's.
        self._log = log
        self.flags = [*host.serve_flags, *flags]
        if host.space == ThisMachine.space:  # Whatever its cores. A test's own flag comes later.
            self.flags[:0] = "--data-workers", os.getenv("TEST_DATA_WORKERS", "0")

    def start(self):
        self.launch()
        self.wait_until_ready()
        log = self.log()  # Only the first start prints the variables.
        self.use(log if "export E2B_API_KEY" in log else self.space("env"))

    def launch(self):
        listen = ("--listen", f"{self.host.address}:{self.port}", "--runtime", self.runtime)
        serve = self.command("serve", *listen, *self.flags)
        serve = f"{self.host.environment} {self.environment} {serve}"
        # The strictest umask that an operator might have.
        self.pid = int(self.host.sh(f"umask 077; {serve} >> {self._log} 2>&1 & echo $!"))

    def wait_until_ready(self):
        eventually(self._is_ready, seconds=600)

    def give_back_spare_disk(self):
        """Makes the store's image sparse, for a server that lasts long and never fills its disk.

        A new server reserves about 5 GiB more than it uses, and the tests keep many at once.
        """
        self.host.sh(f"fstrim {self.data_dir}/store")

    def cut_power(self):
        """Where the host cannot be reset, every process dies but the page cache is kept."""
        assert "Traceback" not in self.log()
        if not self.host.reset():
            self.stop("KILL")
            DataDir(Path(self.data_dir)).cgroup.destroy()
        self.pid = None

    def stop(self, signal="TERM"):
        if self.pid:
            self.host.run(f"kill -{signal} {self.pid}")
            self.wait_until_ended()

    def wait_until_ended(self, seconds=120):
        eventually(lambda: not self._is_alive(), seconds)
        self.pid = None

    def command(self, *words):
        return shlex.join([self.host.space, *words, "--data-dir", self.data_dir])

    def space(self, *words):
        return self.host.sh(self.command(*words))

    def log(self):
        return self.host.sh(f"cat {self._log}")

    def gateway_pids(self):
        return self._children("core.attachments.egress.gateway")

    def data_worker_pids(self):
        return self._children("space.workers")

    def _children(self, module):
        """In the order in which they were started."""
        ps = f"ps --ppid {self.pid} --sort start_time -o pid=,args= -ww"
        lines = self.host.sh(ps).splitlines()
        return [int(line.split()[0]) for line in lines if module in line]

    def kill_machine(self, sandbox):
        self.host.sh(f"kill -9 {self.machine_pid(sandbox)}")

    def machine_pid(self, sandbox):
        """The host's pid for Firecracker, or for a container's agent."""
        pids = self.pids(sandbox, "agent/" if self.runtime == "container" else "")
        names = {self.host.sh(f"cat /proc/{pid}/comm"): pid for pid in pids}
        return names["space-agent" if self.runtime == "container" else "firecracker"]

    def edit_records(self, statement):
        program = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
        database = DataDir(Path(self.data_dir)).database
        self.host.sh(f"{self.host.python} -c {shlex.join([program, str(database), statement])}")

    def memory_mb(self, field="VmRSS", pid=None):
        status = self.host.sh(f"cat /proc/{pid or self.pid}/status")
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024

    def pids(self, sandbox, part="*"):
        """The host's pids for a sandbox. `part` picks one of a container's cgroups."""
        tree = DataDir(Path(self.data_dir)).cgroup.name
        roots = f"/sys/fs/cgroup/{tree} /sys/fs/cgroup/pids/{tree}"
        pattern = f"*/{sandbox.sandbox_id}/{part}cgroup.procs"
        script = f"find {roots} -path '{pattern}' -exec cat {{}} + 2> /dev/null"
        return [int(pid) for pid in self.host.run(script)[1].split()]

    def is_suspended(self, sandbox):
        """Whether it is a checkpoint on disk and nothing else."""
        store, name = f"{self.data_dir}/store", sandbox.sandbox_id
        script = f"ls {store}/suspended | grep -qxE '{name}(\\.[0-9]+)?'"
        script += f" && test ! -e {store}/sandboxes/{name}"
        return self.host.run(script)[0] == 0

    def _is_alive(self):
        return self.host.run(f"grep -q '^State:.[^Z]' /proc/{self.pid}/status")[0] == 0

    def _is_ready(self):
        try:
            return httpx.get(f"{self.url}/health").is_success
        except httpx.TransportError:
            assert self._is_alive(), f"The server ended:\n{self.log()}"
            time.sleep(0.2 if isinstance(self.host, ThisMachine) else 2)
            return False


@contextlib.contextmanager
def serving(host, runtime, *flags, expect_traceback=False):
    with installed(host, runtime, *flags, expect_traceback=expect_traceback) as server:
        server.start()
        yield server


@contextlib.contextmanager
def installed(host, runtime, *flags, expect_traceback=False, kind=Server):
    directory = host.sh(f"mktemp -d {host.scratch}/space-test-XXXXXX")
    log_file = host.sh("mktemp")  # Elsewhere, since a test may fill the data directory's disk.
    server = kind(host, runtime, directory, log_file, flags)
    try:
        yield server
    finally:
        server.stop()
        log = server.log()
        server.space("destroy", "--yes")
        host.sh(f"rm -r {directory} {log_file}")
    assert ("Traceback" in log) == expect_traceback, f"The server's log:\n{log}"
