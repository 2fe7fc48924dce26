"""Machines that are started before anyone asks, so that a create has only to claim one.

A *slot* is a machine with an id, but no record, team, variables or way out, and no user code has
run in it. It is claimed once at most. A *spare* is less: the cgroup, user ids and network that any
template can start in. Having no record, neither outlasts the server.
"""

import asyncio
import collections
import contextlib
import dataclasses
import logging
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator

from core.model.checkpoint_id import CheckpointId
from core.model.errors import SpaceError
from core.model.sandbox import Size, new_id
from core.model.settings import Settings
from core.sandboxes.demand import Demand, Wish, allot
from core.sandboxes.drafts import Draft
from core.sandboxes.node import Node
from core.templates.base import BASE
from core.templates.model import Template

log = logging.getLogger(__name__)

_SETTLING_SECONDS = 0.05  # After a create, in which its first command is likely to run.
_RETRY_SECONDS = 30
# For the sandbox's log, where `space bench` looks for these words.
_HIT, _MISS = " It came from the warm pool.", " The warm pool had none ready."


@dataclasses.dataclass(frozen=True)
class _Sort:
    """Sandboxes of one sort differ in nothing until they are claimed."""

    name: str | CheckpointId
    size: Size
    memory: bool
    origin: Template | CheckpointId = dataclasses.field(compare=False)

    @classmethod
    def of(cls, draft: Draft) -> "_Sort":
        name = draft.origin.id if isinstance(draft.origin, Template) else draft.origin
        return cls(name, draft.sandbox.size, draft.memory, draft.origin)


_Shelf = _Sort | None  # None is that of the spares.


class Pool:
    def __init__(
        self,
        settings: Settings,
        node: Node,
        draft: Callable[[Wish], Awaitable[Draft]],
    ) -> None:
        self._settings, self._node, self._draft = settings, node, draft
        self._demand = Demand()
        self._ready: dict[_Shelf, list[str]] = {}
        self._targets: dict[_Shelf, int] = {}
        self._filling: list[_Shelf] = []
        self._retry_at: dict[_Shelf, float] = {}
        self._empty_until = 0.0
        self._work: set[asyncio.Task[None]] = set()
        self._live = 0  # Requests that are starting a sandbox, or have just done so.
        self._lanes = max(1, (os.cpu_count() or 1) // 2)

    @contextlib.contextmanager
    def giving_way(self) -> Iterator[None]:
        """For a request that starts a machine. Refills use only the cores that these leave."""
        self._live += 1
        try:
            yield
        finally:
            asyncio.get_running_loop().call_later(_SETTLING_SECONDS, self._settled)

    @contextlib.contextmanager
    def claim(self, draft: Draft) -> Iterator[Draft]:
        """Yields `draft` with the id of a slot or a spare, if there is one."""
        checkpoints = [None] if draft.is_copy else [_Sort.of(draft), None]
        shelf, found = next(
            ((s, found) for s in checkpoints if (found := self._take(s))), (None, None)
        )
        news = "" if draft.is_copy else _HIT if shelf else _MISS
        sandbox = dataclasses.replace(draft.sandbox, id=found or draft.sandbox.id)
        try:
            yield draft._replace(
                sandbox=sandbox, description=draft.description + news, is_warm=bool(shelf)
            )
        finally:
            if found and found in self._node.unowned:  # Refused untouched, as by a quota.
                self._ready.setdefault(shelf, []).append(found)

    def note(self, wish: Wish) -> None:
        self._demand.note(wish, time.monotonic())

    async def plan(self) -> None:
        """Call each second. Looking each name up again is what follows a rebuild or a delete."""
        self._targets = await self._decide()
        now = time.monotonic()
        self._retry_at = {shelf: at for shelf, at in self._retry_at.items() if at > now}
        self._trim()
        self._refill()

    def stock(self) -> dict[str, int]:
        """How many are ready, by the id of their template or build."""
        counts = collections.Counter[str]()
        for shelf, ready in self._ready.items():
            if shelf:
                counts[shelf.name if isinstance(shelf.name, str) else shelf.name.name] += len(ready)
        return dict(counts)

    def discard(self) -> None:
        """Until the next `plan`."""
        self._targets = {}
        self._trim()

    async def empty(self) -> bool:
        """For a while, or it would take the room straight back. Returns whether it freed any."""
        self._empty_until = time.monotonic() + _RETRY_SECONDS
        self.discard()
        freed = bool(self._work)
        while self._work:  # Others' drops too, and fills, which end as drops.
            await asyncio.wait(self._work)
            self._trim()
        return freed

    async def _decide(self) -> dict[_Shelf, int]:
        least, most = self._settings.pool_size, self._settings.max_pool_size
        if not most:
            return {}
        if not await asyncio.to_thread(self._node.admission.has_plenty):
            self._empty_until = time.monotonic() + _RETRY_SECONDS
        usual: _Shelf = _Sort.of(await self._draft(Wish("", BASE)))
        wanted: collections.Counter[tuple[str, _Shelf]] = collections.Counter()
        for wish, count in self._demand.wanted(time.monotonic()).items():
            with contextlib.suppress(SpaceError):  # It has been deleted.
                if not (draft := await self._draft(wish)).is_copy:
                    wanted[wish.team_id, _Sort.of(draft)] += count
        if time.monotonic() < self._empty_until:
            return {}
        vacancies = self._node.vacancies()
        targets = allot(wanted, usual, least, min(most, vacancies))
        return {**targets, None: max(0, min(least, vacancies - sum(targets.values())))}

    def _take(self, shelf: _Shelf) -> str | None:
        ready = self._ready.get(shelf, [])
        found = next((each for each in ready if self._is_sound(shelf, each)), None)
        if found:
            ready.remove(found)
        return found

    def _is_sound(self, shelf: _Shelf, slot_id: str) -> bool:
        return shelf is None or self._node.is_alive(slot_id)

    def _trim(self) -> None:
        for shelf, ready in list(self._ready.items()):
            sound = [each for each in ready if self._is_sound(shelf, each)]
            kept = self._ready[shelf] = sound[: self._targets.get(shelf, 0)]
            for surplus in set(ready) - set(kept):
                self._begin(self._drop(surplus))
            if not kept:
                del self._ready[shelf]

    def _begin(self, work: Coroutine[None, None, None]) -> None:
        self._work.add(task := asyncio.create_task(work))
        task.add_done_callback(self._work.discard)

    def _settled(self) -> None:
        self._live -= 1
        self._refill()

    def _refill(self) -> None:
        def stock(shelf: _Shelf) -> int:
            return len(self._ready.get(shelf, ())) + self._filling.count(shelf)

        while self._live + len(self._filling) < self._lanes:
            short = [s for s, n in self._targets.items() if stock(s) < n]
            if not (short := [shelf for shelf in short if shelf not in self._retry_at]):
                return
            self._filling.append(shelf := min(short, key=lambda s: (s is None, stock(s))))
            self._begin(self._fill(shelf))

    async def _fill(self, shelf: _Shelf) -> None:
        slot_id = new_id()
        try:
            if shelf is None:
                await self._node.lay_out(slot_id)
            else:
                await self._node.warm(slot_id, shelf.origin, shelf.size, memory=shelf.memory)
            self._ready.setdefault(shelf, []).append(slot_id)
        except Exception as error:  # A create of that sort will say more, and to whom it matters.
            log.warning("The warm pool could not start a sandbox: %r", error)
            self._retry_at[shelf] = time.monotonic() + _RETRY_SECONDS
            await self._drop(slot_id)
        finally:
            self._filling.remove(shelf)
        self._refill()

    async def _drop(self, slot_id: str) -> None:
        try:
            await self._node.stop(slot_id)
        except (SpaceError, OSError) as error:
            log.error("Cannot remove %s; the next start retries: %s", slot_id, error)
