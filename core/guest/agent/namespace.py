"""The pid namespace of the user's processes, which `init.c` has made inside the agent's.

/proc shows that namespace, so the agent finds its own /proc/self only through `OUTER_PROC`.
"""

import contextlib
import functools
import os
from collections.abc import Iterator

OUTER_PROC, INNER_INIT = 30, 31  # A directory's descriptor, and a pidfd.

# The agent has no place in /proc, so for its callers PID 1 stands in for it.
_OF_THE_READER = {"self": "1", "thread-self": "1", "mounts": "1/mounts", "net": "1/net"}


@contextlib.contextmanager
def entered_by_children() -> Iterator[None]:
    """Affects only this thread, which cannot start other threads meanwhile."""
    own = _own_pidfd()
    _set_for_children(INNER_INIT)
    try:
        yield
    finally:
        _set_for_children(own)


def inner_pid(pid: int) -> int:
    """The pid by which the user's processes know a child. The child must not have been reaped."""
    status = os.open(f"{pid}/status", os.O_RDONLY, dir_fd=OUTER_PROC)
    with open(status, "rb", 0) as file:
        return int(file.read().rpartition(b"\nNSpid:")[2].split()[1])


def without_proc_self(path: str) -> str:
    match path.split("/"):
        case ["", "proc", name, *rest] if name in _OF_THE_READER:
            return "/".join(["/proc", _OF_THE_READER[name], *rest])
    return path


@functools.cache
def _own_pidfd() -> int:
    return os.pidfd_open(os.getpid())


def _set_for_children(pidfd: int) -> None:
    os.setns(pidfd, os.CLONE_NEWPID)  # type: ignore[attr-defined]  # The agent's Python is newer.
