"""Idle sandboxes, many sandboxes, and a noisy one."""

import functools
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from e2b import Sandbox

from benchmarks.comparison import Result, Target, Trial, milliseconds
from benchmarks.rig import PROGRAMS, Rig, cpu_seconds, own_processes, running
from benchmarks.starts import creating
from conformance.bench.client import Client
from conformance.bench.figures import percentile
from conformance.bench.measures import WrongResult
from core.storage.data_dir import DataDir

_FEW, _MANY = 50, 500
_IDLE_SECONDS = 30


def memory_per_sandbox(
    name: str, server: Any, count: int, target: Target, rest: float
) -> Iterator[Result]:
    """Of the whole host, so the kernel's share counts too. The pools must be off."""
    client = Client(server.options)
    client.ready()  # It pays for what all share.
    time.sleep(rest)
    available, cached = _memory_mb(server.host)
    for _ in range(count):
        client.ready()
    time.sleep(rest)
    now_available, now_cached = _memory_mb(server.host)
    if len(server.api.get("/sandboxes").json()) != 1 + count:
        raise WrongResult("some of the sandboxes have ended")
    yield Result(name, "MiB", count, (available - now_available) / count, None, target)
    yield Result("The rise in `Cached` for each", "MiB", count, (now_cached - cached) / count)


def idle_memory(rig: Rig) -> Iterator[Result]:
    with rig.server("--max-pool-size", "0") as (server, _):
        yield from memory_per_sandbox("An idle container", server, 100, Target(most=5), rest=15)


def crowd(rig: Rig) -> Iterator[Result]:
    """Few, many and few again: one kernel cannot have both at once.

    The machine's speed drifts over those minutes, so a command is counted in calls to the server
    that does nothing, which are timed in between. A create is not, since its kill slows those.
    """

    def in_idle_calls(trial: Trial, rounds: int) -> list[float]:
        pairs = [(trial(), statistics.median(_round_trips(idle, 3))) for _ in range(rounds)]
        unit = statistics.median(each for _, each in pairs)
        return [each / unit for each, _ in pairs]

    idle = rig.idle_server.create()
    creates: dict[int, list[float]] = {_FEW: [], _MANY: []}
    commands: dict[int, list[float]] = {_FEW: [], _MANY: []}
    with rig.server() as (server, client):
        sandboxes: list[Sandbox] = []
        for count in (_FEW, _MANY, _FEW):
            sandboxes += [client.ready() for _ in range(count - len(sandboxes))]
            while len(sandboxes) > count:
                sandboxes.pop().kill()
            time.sleep(15)
            if count == _MANY:
                before = _cpu_seconds(server)
                time.sleep(_IDLE_SECONDS)
                percent = 100 * (_cpu_seconds(server) - before) / _IDLE_SECONDS
            # Before the creates, since the kernel clears up after each one's kill for a while.
            for _ in range(10):
                commands[count] += in_idle_calls(_running_true(sandboxes[0]), 100)
                time.sleep(1)
            creates[count] += [creating(client, "pool hit") for _ in range(40)]
    rows = ("A create", creates, "ms", 1.2), ("A command", commands, "idle calls", 1.1)
    for name, times, unit, most in rows:
        many, few = (statistics.median(times[count]) for count in (_MANY, _FEW))
        name = f"{name} among {_MANY} idle sandboxes, against among {_FEW}"
        yield Result(name, unit, len(times[_MANY]), many, few, Target(most=most))
    yield Result(
        f"CPU with {_MANY} idle sandboxes", "% of a core", 1, percent, None, Target(most=5)
    )


def neighbour(rig: Rig) -> Iterator[Result]:
    times: dict[str, list[float]] = {"quiet": [], "print": [], "download": []}
    with rig.server() as (server, client):
        ours, theirs = client.ready(), client.ready()
        variables = [f"{name}={value}" for name, value in server.env.items()]
        program = ("env", *variables, sys.executable, PROGRAMS / "neighbour.py", theirs.sandbox_id)
        for _ in range(3):
            time.sleep(2)
            times["quiet"] += _round_trips(ours, 400)
            for noise in ("print", "download"):
                with running(*program, noise, stdout=subprocess.PIPE) as process:
                    assert process.stdout
                    process.stdout.readline()  # It is in full swing.
                    times[noise] += _round_trips(ours, 400)
    quiet = percentile(times.pop("quiet"), 99)
    for noise, each in times.items():
        name = f"A command's P99 while a neighbour {noise}s, against while it is idle"
        yield Result(name, "ms", len(each), percentile(each, 99), quiet, Target(most=5))


def _running_true(sandbox: Sandbox) -> Trial:
    return milliseconds(functools.partial(sandbox.commands.run, "true"))


def _round_trips(sandbox: Sandbox, count: int) -> list[float]:
    trial = _running_true(sandbox)
    return [trial() for _ in range(count)]


def _memory_mb(host: Any) -> tuple[float, float]:
    """What is available, with the free pages that CPUs hold and it leaves out; and the cache."""
    text = host.sh("sync; cat /proc/meminfo /proc/zoneinfo")
    kilobytes = {name: int(size) for name, size in re.findall(r"^(\w+): +(\d+) kB", text, re.M)}
    held_pages = sum(map(int, re.findall(r"^ +count: +(\d+)", text, re.M)))
    return (kilobytes["MemAvailable"] + 4 * held_pages) / 1024, kilobytes["Cached"] / 1024


def _cpu_seconds(server: Any) -> float:
    """Of the server, its gateway and every sandbox."""
    own = sum(map(cpu_seconds, own_processes(server)))
    return own + DataDir(Path(server.data_dir)).cgroup.cpu_seconds()
