"""Firecracker: on this machine where KVM works, and otherwise in the lab, for ratios alone."""

import contextlib
import shlex
from collections.abc import Iterator
from typing import Any

from benchmarks.comparison import Result, Target, compared
from benchmarks.density import memory_per_sandbox
from benchmarks.rig import PROGRAMS, Rig
from benchmarks.starts import creating
from conformance.bench.client import Client
from tests.harness.servers import serving
from tests.lab import binaries, vm


@contextlib.contextmanager
def running_server(rig: Rig) -> Iterator[tuple[Any, str]]:
    """Yields a Firecracker server without pools, and where it runs."""
    native = contextlib.nullcontext(binaries.this_machine())
    machine = vm.running(rig.lab_images) if rig.lab_images else native
    with machine as host, serving(host, "firecracker", "--max-pool-size", "0") as running:
        yield running, "in the lab" if rig.lab_images else "on KVM"


def microvms(rig: Rig) -> Iterator[Result]:
    with running_server(rig) as (server, where):
        host = server.host
        client, source = Client(server.options), (PROGRAMS / "bare_microvm.py").read_text()
        bare = f"{host.python} -c {shlex.join([source, server.data_dir])}"
        both = compared(5, lambda: creating(client, "pool miss", 3), lambda: float(host.sh(bare)))
        name = (
            f"Create to first command {where}, pools off, against a bare jailer, load and command"
        )
        yield Result(name, "ms", *both, Target(most=1.2))
        count = 20 if rig.lab_images else 100  # Forty idle guests take all of the lab's one CPU.
        yield from memory_per_sandbox(f"An idle microVM {where}", server, count, Target(most=8), 30)
