"""Decides when a sandbox must stop taking room in the store. No I/O happens here.

A sandbox may take four fifths of the room that it finds. One that fills the store is therefore
stopped while there is room left for the others, and nothing is set aside for idle sandboxes.
"""

from typing import NamedTuple

from core.storage.room import RESERVE, Level, Verdict

SHORT = 6 * RESERVE  # With more room than this, no one is limited.

_SHARE = 4
_LITTLE = 16 * 2**20  # A sandbox that took less is not capped when room dips just below zero.
_LEAST_TO_LIFT = 32 * 2**20
# A cap does not stop a file from being overwritten, nor a microVM from flushing its cache. The top
# third of the reserve is for that. The rest is for the time that it takes to act.
_CAPPED_ALLOWANCE = RESERVE // 3
_HOLD_ALL_BELOW, _KILL_BELOW = RESERVE // 3, RESERVE // 12


class Reading(NamedTuple):
    size: int  # The bytes that its disk takes, or will take once it is flushed.
    written: int  # The bytes written since some fixed moment.
    unseen: int = 0  # The most that a microVM may hold in its own cache.


class _Cap(NamedTuple):
    room: int
    written: int
    unseen: int


class Share:
    def __init__(self, first: Reading) -> None:
        self._least_size = first.size
        self._cap: _Cap | None = None
        self._written_when_held: int | None = None

    def judge(self, level: Level, now: Reading) -> Verdict:
        self._least_size = min(self._least_size, now.size)
        taken = now.size - self._least_size
        unseen = min(now.unseen, taken)
        is_spared = taken < _LITTLE and level.room > -_CAPPED_ALLOWANCE // 2
        if self._cap is None and taken > _SHARE * (level.room - unseen) and not is_spared:
            self._cap = _Cap(level.room, now.written, unseen)
        elif level.room - unseen > max(2 * taken // _SHARE, _LEAST_TO_LIFT):
            self._cap = None

        if level.spare >= _HOLD_ALL_BELOW and not self._overdraws(level.room, now.written):
            self._written_when_held = None
            return Verdict.CAPPED if self._cap else Verdict.FREE
        if self._written_when_held is None:
            self._written_when_held = now.written
        goes_on = now.written - self._written_when_held > _HOLD_ALL_BELOW // 2
        return Verdict.UNSTOPPABLE if goes_on and level.spare < _KILL_BELOW else Verdict.HELD

    def _overdraws(self, room: int, written: int) -> bool:
        if self._cap is None:
            return False
        # Overwriting usually frees as much as it takes, so count no more than the room has shrunk.
        taken_since = min(written - self._cap.written, self._cap.room - room)
        fair = self._cap.unseen + max(room, _CAPPED_ALLOWANCE // 3)
        return taken_since > max(0, min(fair, 2 * (room + _CAPPED_ALLOWANCE)))
