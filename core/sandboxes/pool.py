"""The warm pool: slots that are prepared before anyone asks, so that a create just claims one.

A warm slot has a running machine, but no record, team, variables or attachments, and no user's code
has run in it. A slot that is only laid out has the cgroup, user ids and network in which any
template can start. Each is claimed once at most. Having no record, neither outlasts the server.
"""

import asyncio
import collections
import contextlib
import dataclasses
import logging
import os
import time
from collections.abc import Coroutine, Iterator

from core.host import scheduler
from core.machines.launcher import Source
from core.machines.slot import Phase, Slot
from core.model.errors import SpaceError
from core.model.sandbox import Lifecycle, Size
from core.model.settings import Settings
from core.model.template import Defaults
from core.sandboxes.demand import Demand, Spec, allot
from core.sandboxes.drafts import Draft, Drafts
from core.sandboxes.node import Node, retried_at_next_start
from core.sandboxes.requests import NewSandbox
from core.templates.base import BASE
from core.templates.model import Template

log = logging.getLogger(__name__)

_SETTLING_SECONDS = 0.05  # After a create, in which its first command is likely to run.
_RETRY_SECONDS = 30
# For the sandbox's log, where `space bench` looks for these words.
_HIT, _MISS = " It came from the warm pool.", " The warm pool had none ready."


@dataclasses.dataclass(frozen=True)
class _Kind:
    """Warm slots of one kind are interchangeable."""

    name: str  # The id of the template or build.
    size: Size
    memory: bool
    source: Source = dataclasses.field(compare=False)
    early: Defaults | None = dataclasses.field(compare=False)

    @classmethod
    def of(cls, draft: Draft) -> "_Kind":
        name = draft.source.id if isinstance(draft.source, Template) else draft.source.name
        return cls(name, draft.sandbox.size, draft.memory, draft.source, draft.early)


_Key = _Kind | None  # None stands for the slots that are only laid out.


class Pool:
    def __init__(self, settings: Settings, node: Node, drafts: Drafts) -> None:
        self._settings, self._node, self._drafts = settings, node, drafts
        self._demand = Demand()
        self._ready: dict[_Key, list[Slot]] = {}
        self._targets: dict[_Key, int] = {}
        self._filling: list[_Key] = []
        self._retry_at: dict[_Key, float] = {}
        self._empty_until = 0.0
        self._work: set[asyncio.Task[None]] = set()
        self._live = 0  # Requests that are starting a sandbox, or have just done so.
        self._lanes = max(1, (os.cpu_count() or 1) // 2)

    @contextlib.contextmanager
    def holding_back(self) -> Iterator[None]:
        """Wrap a request's start of a machine. The pool refills only on the cores that are left."""
        self._live += 1
        try:
            yield
        finally:
            asyncio.get_running_loop().call_later(_SETTLING_SECONDS, self._settled)

    @contextlib.contextmanager
    def claim(self, draft: Draft) -> Iterator[Draft]:
        """Yields `draft` with the id of a pooled slot, if one fits."""
        keys = [None] if draft.is_copy else [_Kind.of(draft), None]
        key, slot = next(((key, slot) for key in keys if (slot := self._take(key))), (None, None))
        news = "" if draft.is_copy else _HIT if key else _MISS
        sandbox = dataclasses.replace(draft.sandbox, id=slot.id if slot else draft.sandbox.id)
        description = draft.description + news
        try:
            yield draft._replace(sandbox=sandbox, description=description, is_warm=bool(key))
        finally:  # A create that a quota has refused leaves its slot untouched.
            if slot and slot.is_pooled and slot.id in self._node.slots:
                self._ready.setdefault(key, []).append(slot)

    def note(self, spec: Spec) -> None:
        self._demand.note(spec, time.monotonic())

    async def plan(self) -> None:
        """Call each second. It looks each name up again, and so follows rebuilds and deletes."""
        self._targets = await self._decide()
        now = time.monotonic()
        self._retry_at = {key: at for key, at in self._retry_at.items() if at > now}
        self._trim()
        self._refill()

    def stock(self) -> dict[str, int]:
        """How many slots are warm, by the id of their template or build."""
        warm = (key.name for key, ready in self._ready.items() if key for _ in ready)
        return dict(collections.Counter(warm))

    def discard(self) -> None:
        """Releases every slot. The next `plan` starts to replace them."""
        self._targets = {}
        self._trim()

    async def empty(self) -> bool:
        """Keeps the pool empty for a while, to leave the room to others. True if it freed any."""
        self._empty_until = time.monotonic() + _RETRY_SECONDS
        self.discard()
        freed = bool(self._work)
        while self._work:  # This includes refills, whose slots are released as soon as they end.
            await asyncio.wait(self._work)
            self._trim()
        return freed

    async def _decide(self) -> dict[_Key, int]:
        least, most = self._settings.pool_size, self._settings.max_pool_size
        if not most:
            return {}
        if not await asyncio.to_thread(self._node.admission.has_plenty):
            self._empty_until = time.monotonic() + _RETRY_SECONDS
        usual: _Key = _Kind.of(await self._draft(Spec("", BASE)))
        wanted: collections.Counter[tuple[str, _Key]] = collections.Counter()
        for spec, count in self._demand.wanted(time.monotonic()).items():
            with contextlib.suppress(SpaceError):  # The template has been deleted.
                if not (draft := await self._draft(spec)).is_copy:
                    wanted[spec.team_id, _Kind.of(draft)] += count
        if time.monotonic() < self._empty_until:
            return {}
        vacancies = self._node.vacancies()
        targets = allot(wanted, usual, least, min(most, vacancies))
        return {**targets, None: max(0, min(least, vacancies - sum(targets.values())))}

    async def _draft(self, spec: Spec) -> Draft:
        request = NewSandbox(spec.template, Lifecycle(timeout=1), spec.cpus, spec.memory_mb)
        return await self._drafts.of(spec.team_id, request)

    def _take(self, key: _Key) -> Slot | None:
        if slot := next(filter(_is_sound, self._ready.get(key, [])), None):
            self._ready[key].remove(slot)
        return slot

    def _trim(self) -> None:
        for key, ready in list(self._ready.items()):
            kept = self._ready[key] = list(filter(_is_sound, ready))[: self._targets.get(key, 0)]
            for surplus in set(ready) - set(kept):
                self._begin(self._release(surplus))
            if not kept:
                del self._ready[key]

    def _begin(self, work: Coroutine[None, None, None]) -> None:
        self._work.add(task := asyncio.create_task(work))
        task.add_done_callback(self._work.discard)

    def _settled(self) -> None:
        self._live -= 1
        self._refill()

    def _refill(self) -> None:
        def stock(key: _Key) -> int:
            return len(self._ready.get(key, ())) + self._filling.count(key)

        # While one team fills the CPUs, a large reserve is not worth what it takes from the others.
        most = self._settings.pool_size if scheduler.paced() else self._settings.max_pool_size
        while self._live + len(self._filling) < self._lanes:
            short = [key for key, target in self._targets.items() if stock(key) < min(target, most)]
            if not (short := [key for key in short if key not in self._retry_at]):
                return
            self._filling.append(key := min(short, key=lambda k: (k is None, stock(k))))
            self._begin(self._fill(key))

    async def _fill(self, key: _Key) -> None:
        slot = self._node.add_pooled()
        try:
            if key is None:
                await self._node.lay_out(slot)
            else:
                await self._node.warm(slot, key.source, key.size, key.early, memory=key.memory)
            self._ready.setdefault(key, []).append(slot)
        except Exception as error:  # A create of that kind will tell its team more.
            log.warning("The warm pool could not start a sandbox: %r", error)
            self._retry_at[key] = time.monotonic() + _RETRY_SECONDS
            await self._release(slot)
        finally:
            self._filling.remove(key)
        self._refill()

    async def _release(self, slot: Slot) -> None:
        with retried_at_next_start(slot.id):
            await self._node.release(slot.id)


def _is_sound(slot: Slot) -> bool:
    return slot.phase is Phase.LAID_OUT or slot.is_alive
