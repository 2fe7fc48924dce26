"""A volume, against the sandbox's own disk."""

import functools
import time
from collections.abc import Iterator
from typing import Any

from e2b import Sandbox

from benchmarks import microvms
from benchmarks.comparison import Result, Target, compared
from benchmarks.rig import Rig
from benchmarks.starts import creating
from conformance.bench.measures import timed
from tests.harness.volumes import Files

_PLACES = "/v", "/home/user"
# Its files are the first of Python's own library, which are the same in every run.
_REPOSITORY = """
git init -q /home/user/origin && cd /home/user/origin
find /usr/lib/python3* -name '*.py' | sort | head -{} | xargs cp --parents -t .
git add . && git -c user.name=a -c user.email=a@a.test commit -qm all
"""


def on_containers(rig: Rig) -> Iterator[Result]:
    with rig.server() as (server, client):
        mounted = Files(server).mounted
        yield from _work(server.create(**mounted), "", 7, 512, 1000, Target(0.9))
        time.sleep(2)
        create = functools.partial(creating, client, "pool hit")
        samples, ours, plain = compared(40, functools.partial(create, **mounted), create)
    yield Result(
        "Create to first command with a volume, against without", "ms", samples, ours, plain
    )
    yield Result("What the volume adds", "ms", samples, ours - plain, None, Target(most=10))


def on_firecracker(rig: Rig) -> Iterator[Result]:
    sizes = (3, 16, 40) if rig.lab_images else (7, 512, 1000)
    with microvms.running_server(rig) as (server, where):
        sandbox = server.create(timeout=3600, **Files(server).mounted)
        yield from _work(sandbox, f", Firecracker {where}", *sizes, None)


def _work(
    sandbox: Sandbox, where: str, rounds: int, size_mb: int, files: int, target: Target | None
) -> Iterator[Result]:
    def run(script: str) -> Any:
        return sandbox.commands.run(script, timeout=1800)

    def rate(amount: int, before: str, script: str, place: str) -> float:
        run(f"cd {place}; {before}; sync -f .")
        return amount / timed(lambda: run(f"cd {place}; {script}"))[0]

    run(_REPOSITORY.format(files))
    count = int(run("git -C /home/user/origin ls-files | wc -l").stdout)
    write = f"dd if=/dev/zero of=file bs=1M count={size_mb} conv=fsync"
    forget, read = "dd if=file iflag=nocache count=0", "dd if=file of=/dev/null bs=1M"
    clone = "git clone -q file:///home/user/origin clone"
    for name, unit, amount, before, script in (
        (f"Sequential write of {size_mb} MiB", "MiB/s", size_mb, "rm -f file", write),
        ("Sequential read", "MiB/s", size_mb, forget, read),
        (f"git clone of {count} files", "files/s", count, "rm -rf clone", clone),
    ):
        trials = (functools.partial(rate, amount, before, script, place) for place in _PLACES)
        yield Result(f"{name}{where}", unit, *compared(rounds, *trials), target)
