"""A bound on the memory that RPC messages hold while they arrive and wait for a guest."""

import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator

from core.model.errors import Exhausted

PER_SANDBOX = 64 * 2**20
IN_ALL = 256 * 2**20
_UNCOUNTED = 128 * 1024  # Small messages are free, so that a kill always gets through.

_held: collections.Counter[Hashable] = collections.Counter()


@contextlib.contextmanager
def holding(sandbox: Hashable) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the number of bytes that the request now holds."""
    own = 0

    def hold(size: int) -> None:
        nonlocal own
        if not (more := max(0, size - _UNCOUNTED) - own):
            return
        if more > 0 and (_held[sandbox] + more > PER_SANDBOX or _held.total() + more > IN_ALL):
            raise Exhausted("too much input is waiting to be read: send it in smaller pieces")
        own += more
        _held[sandbox] += more
        if not _held[sandbox]:
            del _held[sandbox]

    try:
        yield hold
    finally:
        hold(0)
