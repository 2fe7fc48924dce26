"""Divides the CPUs and disks between teams, where the kernel would divide them between sandboxes.

A cgroup for each team would do that by itself, but a cgroup cannot move, and a warm slot has one
before it has a team. So each team's weight is spread over those of its sandboxes that are busy.

With equal weights, a team that wants little would still run at half speed beside one that wants
all. So a team that has lately used less also weighs more, until it has caught up. And while
just one team is heavy, it gives way to the others at once, instead of at the end of a time slice.

Such a team may leave no CPU free for the server itself. Its work in the server is then paced, and
the server is given precedence, so that it runs as soon as another team calls it.
"""

import asyncio
import collections
import contextlib
import math
import os
from collections.abc import Collection, Mapping, Sequence

from core.host import linux, scheduler
from core.host.cgroups import FULL_WEIGHT
from core.host.precedence import Precedence
from core.machines.slot import Slot
from core.sandboxes.node import Node
from core.teams import budget

_IDLE_SECONDS = 0.002  # Of CPU between two readings.
_KEPT = 0.8  # Of a team's past use, at each reading.
_MOST_HALVINGS = 3
_HEAVY = len(os.sched_getaffinity(0)) / 4  # Seconds of CPU between two readings.
_NEARLY_NO_IDLE = 0.25  # Likewise, for all CPUs together.
_PACED_READINGS = 5  # After the last in which the CPUs were full.


def weight_for(used: Collection[float]) -> int:
    """The weight for each of a team's sandboxes, given the CPU time that each has just used.

    The busiest counts as one sandbox and the others in proportion, so idle ones cost it nothing.
    """
    if (most := max(used, default=0)) < _IDLE_SECONDS:
        return FULL_WEIGHT
    return max(1, round(FULL_WEIGHT * most / sum(used)))


def handicap(used: float, most: float) -> int:
    """What to divide a team's weight by, given its recent use and that of the busiest team."""
    if used < _IDLE_SECONDS:
        return 1
    return 1 << max(0, _MOST_HALVINGS - round(2 * math.log2(most / used)))


def giving_way(latest: Mapping[str, float], heavy: float) -> str | None:
    """The one heavy team, if the others together are light. It then cannot starve for long."""
    busiest = max(latest, key=latest.__getitem__, default=None)
    if busiest is None or not sum(latest.values()) - latest[busiest] < heavy <= latest[busiest]:
        return None
    return busiest


class Weights:
    def __init__(self, node: Node, precedence: Precedence) -> None:
        self._node, self._precedence = node, precedence
        self._spent: dict[Slot, float] = {}
        self._weights: dict[Slot, int] = {}
        self._recent: dict[str, float] = {}
        self._times = 0.0, 0.0, 0.0
        self._readings_to_pace = 0

    async def adjust(self) -> None:
        """Call each second."""
        awake = [slot for slot in self._node.slots.values() if slot.is_awake]
        is_shared = len({slot.team_id for slot in awake}) > 1
        paced = await asyncio.to_thread(self._adjust, awake, is_shared)
        scheduler.pace({paced, scheduler.HOUSEKEEPING, *budget.STRANGERS} if paced else ())
        self._precedence.set_needed(paced is not None)

    def _adjust(self, awake: Sequence[Slot], is_shared: bool) -> str | None:
        """Returns the team to pace."""
        before, self._spent = self._spent, {}
        used: dict[str, list[float]] = collections.defaultdict(list)
        for slot in awake if is_shared else ():
            with contextlib.suppress(OSError):  # It has just ended.
                self._spent[slot] = spent = slot.allocation.cgroup.cpu_seconds()
                used[slot.team_id].append(spent - before.get(slot, spent))
        self._recent = {t: _KEPT * self._recent.get(t, 0) + sum(used[t]) for t in used}
        most = max(self._recent.values(), default=0)
        by_team = {t: weight_for(used[t]) // handicap(self._recent[t], most) or 1 for t in used}
        if team_id := giving_way({t: sum(each) for t, each in used.items()}, _HEAVY):
            by_team[team_id] = 0
        old, self._weights = self._weights, {}
        for slot in awake:
            self._weights[slot] = weight = by_team.get(slot.team_id, FULL_WEIGHT)
            if weight != old.get(slot):
                with contextlib.suppress(OSError):
                    slot.allocation.cgroup.set_weight(weight)
        return team_id if self._were_cpus_full() else None

    def _were_cpus_full(self) -> bool:
        """A server with precedence never waits, and one under a quota waits beside idle CPUs."""
        before, self._times = self._times, (linux.idle_seconds(), *linux.scheduling_times())
        idle, ran, waited = (now - then for now, then in zip(self._times, before, strict=True))
        are_full = idle < _NEARLY_NO_IDLE or waited > max(ran / 3, 0.01)
        self._readings_to_pace = _PACED_READINGS if are_full else self._readings_to_pace - 1
        return self._readings_to_pace > 0
