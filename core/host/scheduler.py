"""Divides the event loop's time between teams.

asyncio runs every task that is ready, so a team with a thousand busy tasks would make each step of
another team's request wait for a thousand others. Here each step of a task is timed and charged to
the team that the task acts for. Once a team has used a slice of time its tasks queue, and they run
again when no team that has used less has anything to do. A lone team therefore gets the whole loop.

Two things leave the loop idle although a team has work. One is a lighter team's call to a thread,
which would have to fight the loop for the GIL. The other is pacing, for when the host's CPUs are so
busy that a process which never sleeps cannot answer anyone promptly.

A task inherits its team from the task that started it. A task with no team never waits.
"""

import asyncio
import collections
import contextlib
import contextvars
import dataclasses
import sys
import time
from collections.abc import Callable, Collection, Coroutine, Generator, Iterator
from typing import Any

from core.host import precedence

HOUSEKEEPING = "(housekeeping)"  # The server's own bulk work takes turns as if it were a team.
_SLICE = 0.0003
_LONE_SLICE = 0.003  # Queueing costs time, and helps nobody while one team is alone.
_ALONE_AFTER = 1
_HEAD_START = 0.02  # The most that an idle team saves up, in seconds.
_LINGER = 3  # A task takes up to this many rounds of the loop to wake after its socket is ready.
_PACE = 0.1  # The part of the loop's time that all who are paced get together.
_WAKING = 0.00015  # What it costs the loop to wake for one step, which the step's time leaves out.
_FOR_A_THREAD = 0.002  # The longest that the loop waits for one call.
_NAP = 0.001
_LONGEST_REST = 0.25  # Or one of those who are paced could stop the others for ever.
_MOST_OFF_CPU = 0.001  # Beyond this, a step was preempted, which is not its team's doing.

_team: contextvars.ContextVar[str | None] = contextvars.ContextVar("team", default=None)


class Turn(asyncio.Future[None]):
    """A task that this wakes has waited in a fair queue already, and runs at once."""


@dataclasses.dataclass(eq=False)
class _Account:
    spent: float = 0
    spent_in_slice: float = 0
    last_round: int = 0
    queue: collections.deque[Turn] = dataclasses.field(default_factory=collections.deque)


class _Scheduler:
    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = collections.defaultdict(_Account)
        self._busy: set[_Account] = set()
        self._most_spent = 0.0
        self._last_charged, self._shared_until = "", 0.0
        self._round = 0
        self._has_next_round = False
        self._nap: asyncio.TimerHandle | None = None
        self.paced: Collection[str] = ()
        self._rest_until = 0.0  # For those who are paced.
        self._in_threads: dict[object, tuple[float, float]] = {}  # Each call's `spent` and end.

    def charge(self, team: str, seconds: float) -> None:
        account = self._accounts[team]
        if team != self._last_charged:
            self._last_charged, self._shared_until = team, time.monotonic() + _ALONE_AFTER
        if team in self.paced:
            seconds, now = (seconds + _WAKING) / _PACE, time.monotonic()
            self._rest_until = min(max(self._rest_until, now - _NAP) + seconds, now + _LONGEST_REST)
        account.spent = self._spent_by(account) + seconds
        account.spent_in_slice += seconds
        account.last_round = self._round
        self._most_spent = max(self._most_spent, account.spent)
        self._busy.add(account)

    @contextlib.contextmanager
    def in_a_thread(self, team: str) -> Iterator[None]:
        spent = self._spent_by(self._accounts[team])
        self._in_threads[call := object()] = spent, time.monotonic() + _FOR_A_THREAD
        try:
            yield
        finally:
            del self._in_threads[call]
            if self._nap:
                self._plan_a_round()

    def turn_of(self, team: str) -> Turn | None:
        """Returns what the team's next step must wait for, if anything."""
        if (account := self._accounts[team]).spent_in_slice < _SLICE:
            return None
        if account.spent_in_slice < _LONE_SLICE and self._is_alone(team):
            return None
        account.queue.append(turn := Turn())
        self._busy.add(account)
        self._plan_a_round()
        return turn

    def _is_alone(self, team: str) -> bool:
        is_only = team == self._last_charged and time.monotonic() > self._shared_until
        return is_only and team not in self.paced

    def _spent_by(self, account: _Account) -> float:
        return max(account.spent, self._most_spent - _HEAD_START)

    def _plan_a_round(self) -> None:
        if not self._has_next_round:
            self._has_next_round = True
            asyncio.get_running_loop().call_soon(self._run_a_round)

    def _run_a_round(self) -> None:
        self._round, self._has_next_round, now = self._round + 1, False, time.monotonic()
        self._busy = {a for a in self._busy if a.queue or self._round - a.last_round <= _LINGER}
        resting = self.paced if now < self._rest_until else ()
        able = self._busy - {self._accounts.get(team) for team in resting}
        in_threads = (spent for spent, end in self._in_threads.values() if now < end)
        least = min([*(account.spent for account in able), *in_threads], default=0)
        is_useful = False
        for account in able:
            if account.queue and account.spent <= least + _SLICE:
                account.spent_in_slice, is_useful = 0, True
                if not (turn := account.queue.popleft()).cancelled():
                    turn.set_result(None)
        if not any(account.queue for account in self._busy):
            return
        if is_useful or not all(account.queue for account in able):  # The latter linger.
            self._plan_a_round()
        else:
            self._nap_for(_NAP if able else self._rest_until - now)

    def _nap_for(self, seconds: float) -> None:
        if self._nap:
            self._nap.cancel()
        self._nap = asyncio.get_running_loop().call_later(max(seconds, _NAP), self._end_the_nap)

    def _end_the_nap(self) -> None:
        self._nap = None
        self._plan_a_round()


_scheduler = _Scheduler()


class _Scheduled(Coroutine[Any, Any, Any]):
    """Stands between a task and its coroutine. Neither the first step nor an exception waits."""

    def __init__(self, inner: Coroutine[Any, Any, Any]) -> None:
        self._inner = inner
        self._may_wait = False

    def send(self, value: Any) -> Any:
        if self._may_wait and (team := _team.get()) and (turn := _scheduler.turn_of(team)):
            self._may_wait = False
            return next(turn.__await__())
        return self._step(self._inner.send, value)

    def throw(self, *error: Any) -> Any:
        return self._step(self._inner.throw, *error)

    def close(self) -> None:
        self._inner.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._inner.__await__()

    def _step(self, resume: Callable[..., Any], *arguments: Any) -> Any:
        began, had_run = time.perf_counter(), time.thread_time()
        try:
            awaited = resume(*arguments)
        finally:
            charge(min(time.perf_counter() - began, time.thread_time() - had_run + _MOST_OFF_CPU))
        self._may_wait = not isinstance(awaited, Turn)
        return awaited


def install() -> None:
    """Schedules every task that the running loop starts from now on."""

    def make_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        return asyncio.Task(_Scheduled(work), loop=loop, **options)

    precedence.enrol_this_thread()
    sys.setswitchinterval(_SLICE / 3)  # A database thread waits this long for the GIL at each call.
    asyncio.get_running_loop().set_task_factory(make_task)


def act_for(team: str | None) -> None:
    """Charges the rest of this task to the team, and also the tasks that it goes on to start."""
    _team.set(team)


def team() -> str:
    """The team that this task acts for. It is empty for the server itself."""
    return _team.get() or ""


def charge(seconds: float) -> None:
    if team := _team.get():
        _scheduler.charge(team, seconds)


def pace(teams: Collection[str]) -> None:
    """Leaves these teams, and no others, a small part of the loop's time even if more is free."""
    _scheduler.paced = teams


def paced() -> Collection[str]:
    return _scheduler.paced


def in_a_thread() -> contextlib.AbstractContextManager[None]:
    """Surround a short call to a thread with this, and heavier teams leave it the GIL."""
    return _scheduler.in_a_thread(team())


async def take_turn() -> None:
    """Call after `act_for`, before work that the team's earlier work should hold back."""
    if (team := _team.get()) and (turn := _scheduler.turn_of(team)):
        await turn


async def take_turn_of(team: str) -> None:
    act_for(team)
    await take_turn()
