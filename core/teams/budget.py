"""What requests can make this process hold, and how much of it there is for teams to share.

Time on the event loop and in the database is divided by `core/host/scheduler.py` and by each
database's threads. The gateway has shares of its own, and the kernel divides the CPUs.
"""

import asyncio
import collections
import contextlib
import random
import resource
import time
import zlib
from collections.abc import Callable, Iterator

from core.host import garbage, scheduler
from core.host.periodic import Job
from core.host.shares import Share, TokenBucket

_MIB = 2**20
_DESCRIPTORS = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 100_000)
STRANGERS = [f"(stranger {number})" for number in range(16)]

# A stream has two descriptors. What these and idle connections leave is for the machines.
streams = Share(_DESCRIPTORS // 5, "your team has its share of calls into sandboxes open: end some")
calls = Share(_DESCRIPTORS // 10, "your team has its share of API requests under way: send fewer")

input_bytes = Share(320 * _MIB, "too much input is waiting to be read: send it in smaller pieces")
output_bytes = Share(160 * _MIB)  # Output that is kept for readers who may return.
searches = Share(8)  # Of all sandboxes, for a credential that does not name its own.
webhook_rounds = Share(32)  # Each is a handful of requests to one webhook.

REFUSALS_PER_SECOND, REFUSAL_BURST = 10, 100
_REFUSAL_SECONDS = 1, 3  # It varies, or the connections of a flood would all ask again at once.
_refusals = {name: TokenBucket(REFUSALS_PER_SECOND, REFUSAL_BURST) for name in STRANGERS}

MAX_STALLED = 256
STALLED_SECONDS = 5

Cut = Callable[[], object]


def stranger(address: str) -> str:
    """The name under which a client's work counts until it has shown whose it is."""
    return STRANGERS[zlib.crc32(address.encode()) % len(STRANGERS)]


async def slow_a_flood_of_junk() -> None:
    """Call before refusing a credential. Only that request waits, and no other from its address."""
    if (allowance := _refusals.get(scheduler.team())) and not allowance.take():
        await asyncio.sleep(random.uniform(*_REFUSAL_SECONDS))


class IdleConnections:
    """Connections on which no request holds a share. Whoever has the most loses their oldest."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._owners: dict[Cut, str] = {}
        self._oldest_first: dict[str, collections.OrderedDict[Cut, None]] = {}

    def add(self, cut: Cut, owner: str) -> None:
        self._owners[cut] = owner
        self._oldest_first.setdefault(owner, collections.OrderedDict())[cut] = None
        if len(self._owners) > self._most:
            own = max(self._oldest_first.values(), key=len)
            self.discard(oldest := next(iter(own)))
            oldest()

    def discard(self, cut: Cut) -> None:
        if (owner := self._owners.pop(cut, None)) is not None:
            del self._oldest_first[owner][cut]
            if not self._oldest_first[owner]:
                del self._oldest_first[owner]


class Occupancy:
    """Counts one connection as idle between its uses, against the last team to be known on it."""

    def __init__(self, cut: Cut, address: str) -> None:
        self._cut, self._uses, self._is_open = cut, 0, True
        self._owner = stranger(address)
        idle_connections.add(cut, self._owner)

    @contextlib.contextmanager
    def used_by(self, team: str) -> Iterator[None]:
        """`team` is empty if the request has shown no credential."""
        self._uses, self._owner = self._uses + 1, team or self._owner
        idle_connections.discard(self._cut)
        try:
            yield
        finally:
            self._uses -= 1
            if self._is_open and not self._uses:
                idle_connections.add(self._cut, self._owner)

    def close(self) -> None:
        self._is_open = False
        idle_connections.discard(self._cut)


class StalledWrites:
    """Responses that wait for their clients. Each fills the buffers all the way from its guest."""

    def __init__(self) -> None:
        self._since: dict[str, dict[Cut, float]] = collections.defaultdict(dict)

    @contextlib.contextmanager
    def watching(self, cut: Cut) -> Iterator[None]:
        (own := self._since[scheduler.team()])[cut] = time.monotonic()
        try:
            yield
        finally:
            own.pop(cut, None)

    async def cut_the_surplus(self) -> None:
        """The team with the most loses the one that has waited longest.

        The larger the surplus, the less patience there is, so opening streams faster gains little.
        """
        for count in range(sum(map(len, self._since.values())), MAX_STALLED, -1):
            own = max(self._since.values(), key=len)
            cut, since = next(iter(own.items()))
            if time.monotonic() - since < STALLED_SECONDS * (MAX_STALLED / count) ** 2:
                return
            del own[cut]
            cut()


idle_connections, stalled_writes = IdleConnections(_DESCRIPTORS // 5), StalledWrites()


def jobs() -> list[Job]:
    """What keeps the memory of any process that serves requests within these budgets."""
    return [(stalled_writes.cut_the_surplus, 1), (garbage.Collector().collect_if_grown, 1)]
