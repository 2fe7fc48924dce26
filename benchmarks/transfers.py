"""Files and output, against a server that does the least that the SDK allows."""

import functools
import os
import sys
from collections.abc import Callable, Iterator

from e2b import Sandbox

from benchmarks.comparison import Result, Target, compared, rate
from benchmarks.rig import PROGRAMS, Rig, running, wait_for
from conformance.bench import measures
from conformance.bench.measures import MIB

_FILE_MB, _OUTPUT_MB, _ROUNDS = 256, 64, 25
_PORT = 7696


def transfers(rig: Rig) -> Iterator[Result]:
    def compare(name: str, size: int, least: float, move: Callable[[Sandbox], None]) -> Result:
        both = compared(_ROUNDS, *(rate(size, functools.partial(move, each)) for each in sandboxes))
        return Result(f"{name} of {size} MiB, against the floor", "MiB/s", *both, Target(least))

    def upload_anew(sandbox: Sandbox) -> float:
        sandboxes[0].files.remove(measures.FILE)
        return rate(_FILE_MB, lambda: measures.upload(sandbox, data))()

    data, sizes = os.urandom(_FILE_MB * MIB), (_FILE_MB * MIB, _OUTPUT_MB * MIB)
    floor = running(sys.executable, PROGRAMS / "bare_transfers.py", _PORT, *sizes)
    with floor, rig.server() as (_, client):
        wait_for("127.0.0.1", _PORT)
        sandboxes = client.ready(), rig.client_of(_PORT).create()
        both = compared(_ROUNDS, *(functools.partial(upload_anew, each) for each in sandboxes))
        yield Result(f"Upload of {_FILE_MB} MiB, against the floor", "MiB/s", *both, Target(0.7))
        yield compare("Overwrite", _FILE_MB, 0.7, lambda s: measures.upload(s, data))
        yield compare("Download", _FILE_MB, 0.8, lambda s: measures.download(s, _FILE_MB))
        yield compare("Streamed download", _FILE_MB, 0.7, lambda s: measures.stream(s, _FILE_MB))
        measures.write_text(sandboxes[0], _OUTPUT_MB)
        yield compare("Output", _OUTPUT_MB, 0.7, lambda s: measures.print_text(s, _OUTPUT_MB))
