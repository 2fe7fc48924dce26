"""How many sandboxes of each kind to keep ready. No I/O, and the caller tells the time."""

import collections
import dataclasses
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)

BURST_SECONDS = 3
MEMORY_SECONDS = 300
MAX_SPECS = 64


class Spec(NamedTuple):
    """What a create asked for. It names a template, so it outlives any one build of it."""

    team_id: str
    template: str
    cpus: int | None = None
    memory_mb: int | None = None


@dataclasses.dataclass
class _History:
    recent: collections.deque[float] = dataclasses.field(default_factory=collections.deque)
    peak: int = 0
    peak_at: float = 0


class Demand:
    """Each spec deserves as many warm slots as its largest burst of the last few minutes."""

    def __init__(self) -> None:
        self._histories: dict[Spec, _History] = {}  # The latest last.

    def note(self, spec: Spec, now: float) -> None:
        history = self._histories.pop(spec, _History())
        self._histories[spec] = history
        history.recent.append(now)
        while history.recent[0] < now - BURST_SECONDS:
            history.recent.popleft()
        if len(history.recent) >= history.peak or history.peak_at < now - MEMORY_SECONDS:
            history.peak, history.peak_at = len(history.recent), now
        if len(self._histories) > MAX_SPECS:
            teams = collections.Counter(each.team_id for each in self._histories)
            del self._histories[max(self._histories, key=lambda each: teams[each.team_id])]

    def wanted(self, now: float) -> dict[Spec, int]:
        """The most recently used spec comes first."""
        oldest = now - MEMORY_SECONDS
        self._histories = {w: h for w, h in self._histories.items() if h.recent[-1] >= oldest}
        return {
            spec: history.peak if history.peak_at >= oldest else len(history.recent)
            for spec, history in reversed(self._histories.items())
        }


def allot(wanted: Mapping[tuple[str, K], int], usual: K, least: int, total: int) -> dict[K, int]:
    """Takes what each team wants of each kind. `usual` gets `least`, and teams share the rest."""
    given = collections.Counter({usual: max(0, min(least, total))})
    unspoken = given[usual]
    by_team: dict[str, dict[K, int]] = collections.defaultdict(dict)
    for (team_id, kind), count in wanted.items():
        covered = min(count, unspoken) if kind == usual else 0
        by_team[team_id][kind], unspoken = count - covered, unspoken - covered
    totals = {team_id: sum(kinds.values()) for team_id, kinds in by_team.items()}
    for team_id, share in share_out(totals, total - given[usual]).items():
        given.update(share_out(by_team[team_id], share))
    return given


def share_out(wanted: Mapping[K, int], total: int) -> dict[K, int]:
    """Gives one to each key in turn, so that a large burst cannot crowd out a small one."""
    given = dict.fromkeys(wanted, 0)
    while total > 0 and (short := [key for key in wanted if given[key] < wanted[key]][:total]):
        for key in short:
            given[key] += 1
        total -= len(short)
    return given
