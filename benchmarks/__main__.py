"""`python -m benchmarks [NAME...]`."""

import argparse
import contextlib
import os
from pathlib import Path

from benchmarks import (
    console,
    density,
    egress,
    figures,
    microvms,
    scale,
    soak,
    starts,
    teams,
    transfers,
    transports,
    volumes,
)
from benchmarks.rig import Rig
from core.host import linux

BENCHMARKS = {
    "hit": starts.pool_hit,
    "miss": starts.pool_miss,
    "burst": starts.burst,
    "interpreter": starts.interpreter,
    "command": starts.command,
    "data-workers": starts.data_workers,
    "pause": starts.pause_and_resume,
    "transfers": transfers.transfers,
    "volumes": volumes.on_containers,
    "http2": transports.http2,
    "baseline": transports.against_the_baseline,
    "splice": egress.spliced,
    "https": egress.intercepted,
    "workers": egress.workers,
    "memory": density.idle_memory,
    "crowd": density.crowd,
    "neighbour": density.neighbour,
    "teams": teams.on_one_server,
    "teams-cluster": teams.in_a_cluster,
    "scale": scale.simulation,
    "console": console.pages,
    "soak": soak.soak,
    "firecracker": microvms.microvms,
    "firecracker-volumes": volumes.on_firecracker,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--envd", type=Path, help="E2B's envd, to time a command beside")
    parser.add_argument("--baseline", default="HEAD", help="the commit that `baseline` runs beside")
    parser.add_argument("--record", action="store_true", help="put the results in the docs")
    arguments = parser.parse_args()
    names = arguments.names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}. There are: {', '.join(BENCHMARKS)}")
    if arguments.envd and not arguments.envd.is_file():
        parser.error(f"{arguments.envd} is not a file")
    print(machine := f"{os.cpu_count()} cores ({linux.cpuinfo()['model name']})")
    with contextlib.ExitStack() as owner:
        needs_lab = any("firecracker" in name for name in names)
        rig = Rig(owner, arguments.envd, arguments.baseline, lab=needs_lab)
        for name in names:
            run = figures.Run(machine, [])
            for result in BENCHMARKS[name](rig):
                print(result, flush=True)
                run.results.append(result)
            if arguments.record and name != "baseline":
                figures.record(name, run)
    if arguments.record:
        figures.write_pages()


main()
