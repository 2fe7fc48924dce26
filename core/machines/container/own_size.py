"""The files in which programs look up a machine's size, as a container should see them.

The kernel's own describe the host, so build tools would start a job for each of its cores.
"""

import functools
import os
import random
from pathlib import Path

_ONLINE, _CPUINFO, _MEMINFO = "/sys/devices/system/cpu/online", "/proc/cpuinfo", "/proc/meminfo"
FILES = _ONLINE, _CPUINFO, _MEMINFO


def staged(stage: Path, path: str) -> Path:
    return stage / Path(path).name


def prepare(stage: Path, cpus: int, uid: int) -> str:
    """Picks the CPUs that the container is pinned to, and writes `FILES`. Returns those CPUs."""
    available = sorted(os.sched_getaffinity(0))
    picked = sorted(random.sample(available, min(cpus, len(available))))
    listed = ",".join(map(str, picked))
    cpuinfo = "".join(_processors().get(number, "") for number in picked)
    # The agent fills the last one in, and keeps it up to date.
    for path, text in {_ONLINE: f"{listed}\n", _CPUINFO: cpuinfo, _MEMINFO: ""}.items():
        (file := staged(stage, path)).write_text(text)
        file.chmod(0o444)
    os.chown(staged(stage, _MEMINFO), uid, uid)
    return listed


@functools.cache  # Reading it asks every core for its frequency.
def _processors() -> dict[int, str]:
    blocks = Path(_CPUINFO).read_text().strip().split("\n\n")
    return {int(block.split()[2]): f"{block}\n\n" for block in blocks}
