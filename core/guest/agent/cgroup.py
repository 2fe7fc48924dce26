"""The workload's cgroup, which the sandbox sees as the root of all.

On cgroup v2, systemd and Docker may make cgroups in it. A cgroup that has such children can hold no
processes, so commands run in a child of their own.
"""

import os

ROOT = "/sys/fs/cgroup"
COMMANDS = "commands"


def is_v1() -> bool:
    return os.path.isdir(f"{ROOT}/memory")


def delegate() -> None:
    """Also repeats the limits in `COMMANDS`, because Java and Go look no further than their own."""
    if is_v1():
        return
    with open(f"{ROOT}/cgroup.subtree_control", "wb", 0) as control:
        control.write(b"+cpu +memory +pids")
    for name in ("cpu.max", "memory.max"):
        with open(f"{ROOT}/{name}", "rb") as limit, open(f"{ROOT}/{COMMANDS}/{name}", "wb") as copy:
            copy.write(limit.read())
