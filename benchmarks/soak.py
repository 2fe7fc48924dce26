"""Ten minutes of mixed load. Any error ends it, and so does anything left on the host."""

import concurrent.futures
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from e2b import Sandbox

from benchmarks.comparison import Result, Target
from benchmarks.rig import Rig, own_processes
from conformance.bench.client import Client
from conformance.bench.measures import WrongResult
from core.storage.data_dir import DataDir
from tests.harness.servers import eventually

_CLIENTS, _SECONDS, _READINGS = 50, 600, 60


def soak(rig: Rig) -> Iterator[Result]:
    with (
        rig.server() as (server, client),
        concurrent.futures.ThreadPoolExecutor(_CLIENTS) as threads,
    ):
        end, memory = time.monotonic() + _SECONDS, []
        work = [threads.submit(_work, client, random.Random(n), end) for n in range(_CLIENTS)]
        while concurrent.futures.wait(work, _SECONDS / _READINGS).not_done:
            memory.append(_resident_mb(server))
            rig.internet.reset()
        lives = sum(each.result() for each in work)
        # Every machine that is left should be the pool's, which a stop removes.
        handles, machines = eventually(lambda: _at_rest(server))
        server.stop()
        data = DataDir(Path(server.data_dir))
        cgroups, disks = data.cgroup.children(), list((data.store / "sandboxes").iterdir())
        left = len(cgroups) + len(disks) + abs(handles - machines)
    # The first fifth is for threads, caches and heaps to reach their working size.
    fifth = _READINGS // 5
    early, late = (statistics.median(memory[at : at + fifth]) for at in (fifth, 4 * fifth))
    yield Result("Sandboxes that lived and ended with no error", "in all", _CLIENTS, lives)
    name = "Memory in the last fifth, against the second"
    yield Result(name, "MiB", fifth, late, early, Target(most=1.05))
    yield Result("Machines and namespaces left behind", "in all", 1, left, None, Target(most=0))


def _work(client: Client, chance: random.Random, end: float) -> int:
    lives = 0
    while time.monotonic() < end:
        with client.ready() as sandbox:
            for step in chance.choices(_STEPS, _WEIGHTS, k=chance.randrange(12)):
                step(sandbox, chance.randbytes(16).hex())
        lives += 1
    return lives


def _command(sandbox: Sandbox, word: str) -> None:
    _expect(sandbox.commands.run(f"printf {word}").stdout, word)


def _file(sandbox: Sandbox, word: str) -> None:
    sandbox.files.write("note", word * 8192)
    _expect(sandbox.files.read("note"), word * 8192)


def _input(sandbox: Sandbox, word: str) -> None:
    reader = sandbox.commands.run("head -n1", background=True, stdin=True)
    sandbox.commands.send_stdin(reader.pid, f"{word}\n")
    _expect(reader.wait().stdout.strip(), word)


def _request(sandbox: Sandbox, word: str) -> None:
    script = f"curl -sS -H 'X-Word: {word}' http://a.test/ | grep -o {word}"
    _expect(sandbox.commands.run(script).stdout.strip(), word)


def _pause(sandbox: Sandbox, word: str) -> None:
    sandbox.pause()
    _command(sandbox.connect(), word)


def _fork(sandbox: Sandbox, word: str) -> None:
    sandbox.files.write("inherited", word)
    (copy,) = sandbox.fork()
    if isinstance(copy, Exception):
        raise copy
    with copy:
        _expect(copy.files.read("inherited"), word)


_STEPS, _WEIGHTS = (_command, _file, _input, _request, _pause, _fork), (10, 5, 2, 2, 2, 1)


def _expect(found: str, wanted: str) -> None:
    if found != wanted:
        raise WrongResult(f"{found[:100]!r} arrived in place of {wanted[:100]!r}")


def _resident_mb(server: Any) -> float:
    return float(sum(server.memory_mb(pid=pid) for pid in own_processes(server)))


def _at_rest(server: Any) -> tuple[int, int] | None:
    """The server's handles on network namespaces, and the machines, once neither is changing."""

    def count() -> tuple[int, int]:
        handles = server.host.sh(f"ls -l /proc/{server.pid}/fd 2> /dev/null; true").count("net:[")
        return handles, len(DataDir(Path(server.data_dir)).cgroup.children())

    first = count()
    time.sleep(5)
    return first if count() == first else None
