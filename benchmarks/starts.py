"""Create, command, pause and resume."""

import contextlib
import itertools
import json
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from e2b import Sandbox
from e2b_code_interpreter import Sandbox as Interpreter

from benchmarks.comparison import Result, Target, Trial, compared, medians, milliseconds
from benchmarks.rig import LOGIN, LOGIN_SHELL, Rig, cpu_seconds, own_processes, running, wait_for
from conformance.bench.client import Client, Source
from conformance.bench.measures import WrongResult, timed
from core.host import linux, programs
from tests.harness import public_templates

_ENVD_PORT = 7691
_BURST = 100
_CLIENTS, _COMMANDS = 8, 100
_NEAR_RUNC = Target(most=1.5)
_REST = 0.4  # In which a pool refills, and the kernel clears up after a kill.


def creating(client: Client, source: Source, rest: float = _REST, **options: Any) -> float:
    time.sleep(rest)
    seconds, sandbox = timed(lambda: client.ready(**options))
    if (found := client.source(sandbox)) != source:
        raise WrongResult(f"a create was a {found}, and should have been a {source}")
    sandbox.kill()
    return 1000 * seconds


def pool_hit(rig: Rig) -> Iterator[Result]:
    def floor() -> None:
        rig.idle_server.ready()
        rig.bare_shell()

    with rig.server() as (_, client):
        time.sleep(2)
        both = compared(60, lambda: creating(client, "pool hit"), _rested(milliseconds(floor)))
    yield Result(
        "Create to first command, pool hit, against the floor", "ms", *both, Target(most=1.5)
    )


def pool_miss(rig: Rig) -> Iterator[Result]:
    sizes = itertools.count(514, 2)  # One that nobody has asked for is never in the pool.
    with rig.server("--max-pool-size", "1") as (_, on), rig.server("--max-pool-size", "0") as off:
        missed, unpooled, floor = medians(
            30,
            _followed_by_a_refill(lambda: creating(on, "pool miss", memory_mb=next(sizes))),
            lambda: creating(off[1], "pool miss"),
            _rested(milliseconds(_bare_runc(rig))),
        )
    yield Result("The same, pool miss, against `runc run`", "ms", 30, missed, floor)
    yield Result("The same, pools off, against `runc run`", "ms", 30, unpooled, floor, _NEAR_RUNC)


def burst(rig: Rig) -> Iterator[Result]:
    def at_once(start: Callable[[], object]) -> Trial:
        def trial() -> float:
            client.clear()
            time.sleep(5)
            return milliseconds(lambda: list(threads.map(lambda _: start(), range(_BURST))))()

        return trial

    with rig.server() as (_, client), ThreadPoolExecutor(_BURST) as threads:
        both = compared(3, at_once(client.ready), at_once(_bare_runc(rig)))
    yield Result(f"{_BURST} creates at once, against as many `runc run`", "ms", *both, _NEAR_RUNC)


def interpreter(rig: Rig) -> Iterator[Result]:
    def first_result() -> float:
        time.sleep(_REST)
        began, sandbox = time.perf_counter(), Interpreter.create(**server.options)
        text, seconds = sandbox.run_code("6 * 7").text, time.perf_counter() - began
        if text != "42":
            raise WrongResult(f"the interpreter answered {text!r}")
        sandbox.kill()
        time.sleep(6)  # The pool starts the next kernel in this time.
        return 1000 * seconds

    public_templates.fill_the_cache(rig.outside, public_templates.INTERPRETER)
    with rig.server() as (server, client):
        server.space("templates", "build", public_templates.INTERPRETER)
        both = compared(5, first_result, lambda: creating(client, "pool hit"))
    name = "The interpreter, from create to first result, against a pool hit of `base`"
    yield Result(name, "ms", *both, Target(most=2))


def command(rig: Rig) -> Iterator[Result]:
    def running_true(sandbox: Sandbox) -> Trial:
        return milliseconds(lambda: sandbox.commands.run("true", user="user"))

    idle = running_true(rig.idle_server.create())
    with rig.server() as (_, client), _envd(rig) as peers:
        sides = map(running_true, (client.ready(), *peers))
        time.sleep(2)
        bare = milliseconds(rig.bare_shell)
        floor, ours, *envd = medians(500, lambda: idle() + bare(), *sides)
    yield Result("A command, against the floor", "ms", 500, ours, floor, Target(most=1.2))
    for theirs in envd:
        yield Result("A command, against envd", "ms", 500, ours, theirs, Target(most=1.25))


def data_workers(rig: Rig) -> Iterator[Result]:
    """By the CPU time of the busiest of the server's processes, as the gateway's `workers` goes."""

    def with_workers(count: int) -> Trial:
        server, client = stack.enter_context(rig.server("--data-workers", str(count)))
        sandboxes = [client.ready() for _ in range(_CLIENTS)]

        def trial() -> float:
            before = {pid: cpu_seconds(pid) for pid in own_processes(server)}
            list(threads.map(run_commands, sandboxes))
            busiest = max(cpu_seconds(pid) - then for pid, then in before.items())
            return _CLIENTS * _COMMANDS / busiest

        return trial

    def run_commands(sandbox: Sandbox) -> None:
        for _ in range(_COMMANDS):
            sandbox.commands.run("true")

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(_CLIENTS) as threads:
        two, one, none = medians(5, *map(with_workers, (2, 1, 0)))
    name, unit = "Commands on two data workers, against", "a second of CPU"
    yield Result(f"{name} one", unit, 5, two, one, Target(1.7))
    yield Result(f"{name} the server alone", unit, 5, two, none)


def pause_and_resume(rig: Rig) -> Iterator[Result]:
    with rig.server() as (_, client):
        sandboxes = client.ready(), rig.idle_server.create()
        time.sleep(2)
        calls = [call for each in sandboxes for call in (each.pause, each.connect)]
        pause, resume, idle_pause, idle_resume = medians(100, *map(milliseconds, calls))
    yield Result("Pause, less the SDK's time", "ms", 100, pause - idle_pause, None, Target(most=15))
    yield Result(
        "Resume, less the SDK's time", "ms", 100, resume - idle_resume, None, Target(most=15)
    )


def _rested(trial: Trial) -> Trial:
    """Caches cool in a rest, so both sides must have one."""

    def rested() -> float:
        time.sleep(_REST)
        return trial()

    return rested


def _followed_by_a_refill(trial: Trial) -> Trial:
    """Waits it out, or it would slow the next side down."""

    def followed() -> float:
        result = trial()
        time.sleep(_REST)
        return result

    return followed


def _bare_runc(rig: Rig) -> Callable[[], object]:
    """With the configuration that runc itself proposes."""
    bundle = Path(tempfile.mkdtemp(dir=rig.scratch))
    programs.run("runc", "spec", "--bundle", bundle)
    config = json.loads((bundle / "config.json").read_text())
    config["root"]["path"] = str(rig.root)
    env = [f"{name}={value}" for name, value in LOGIN.items()]
    config["process"] |= {"terminal": False, "args": LOGIN_SHELL, "env": env}
    (bundle / "config.json").write_text(json.dumps(config))
    run = ["runc", "--root", f"{bundle}/state", "run"]
    return lambda: subprocess.run([*run, f"space-bench-{uuid.uuid4().hex}"], cwd=bundle, check=True)


@contextlib.contextmanager
def _envd(rig: Rig) -> Iterator[list[Sandbox]]:
    """E2B's own daemon in our image, if it was given. It is spared any isolation and any proxy."""
    if rig.envd is None:
        yield []
        return
    shutil.copy(rig.envd, rig.root / "envd")
    linux.mount("proc", rig.root / "proc", "proc")
    with running("chroot", rig.root, "/envd", "-isnotfc", "-no-cgroups", "-port", _ENVD_PORT):
        wait_for("127.0.0.1", _ENVD_PORT)
        yield [rig.client_of(_ENVD_PORT).create()]
