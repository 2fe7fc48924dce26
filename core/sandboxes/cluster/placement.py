"""Which node should get a sandbox. No I/O."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from core.sandboxes.cluster.members import Member

# Each as a share of a node's capacity: how much fuller a node may be for having it, and still win.
_WARM_SLOT, _CACHED_BUILD = 0.2, 0.1
_PER_PROMISE = 0.02  # What a start that is under way counts for, so that a burst spreads.


class Want(NamedTuple):
    source: str = ""  # The id of the template or build.
    cpu_model: str | None = None  # The CPU on which its memory image was saved.


def compatible(members: Sequence[Member], want: Want) -> Sequence[Member]:
    """The nodes that can restore the memory. If none can, any may say so, or boot the disk."""
    return [member for member in members if member.cpu_model == want.cpu_model] or members


def best(members: Sequence[Member], want: Want) -> Member:
    """If every node is full, one is still chosen, since it may be able to make room."""

    def merit(member: Member) -> tuple[bool, float, float]:
        score = -member.load - _PER_PROMISE * member.promised
        score += _WARM_SLOT * (member.warm.get(want.source, 0) > 0)
        score += _CACHED_BUILD * (want.source in member.cached)
        return member.vacancies > member.promised, score, random.random()

    return max(members, key=merit)
