"""Divides something scarce, such as descriptors, bytes or threads, between teams.

One rule decides: a team may hold four times as much as is left free. So a lone team gets four
fifths, and a newcomer always finds some. Under contention, what one team gives back goes to a team
that holds less, until all hold the same.
"""

import asyncio
import collections
import concurrent.futures
import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any, Self, TypeVar

from core.host import precedence, scheduler
from core.model.errors import Exhausted

T = TypeVar("T")

_TIMES_WHAT_IS_FREE = 4


class Share:
    def __init__(self, capacity: int, refusal: str = "") -> None:
        self.capacity, self.refusal = capacity, refusal
        self._held: collections.Counter[str] = collections.Counter()
        self._taken = 0
        self._waiting: dict[str, collections.deque[scheduler.Turn]] = {}  # The last served is last.

    def allows(self, team: str, more: int) -> bool:
        held, left = self._held[team], self.capacity - self._taken - more
        return left >= 0 and (not held or held + more <= _TIMES_WHAT_IS_FREE * left)

    def take(self, amount: int = 1) -> "Holding":
        """Takes some for the team that this task acts for, or raises `Exhausted`."""
        (holding := Holding(self, scheduler.team())).grow_to(amount)
        return holding

    def must_wait(self) -> bool:
        return (team := scheduler.team()) in self._waiting or not self.allows(team, 1)

    async def wait(self) -> "Holding":
        """Takes one, as soon as the team may have it."""
        if not self.must_wait():
            return self.take()
        team = scheduler.team()
        self._waiting.setdefault(team, collections.deque()).append(turn := scheduler.Turn())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.count(team, -1)
            raise
        return Holding(self, team, 1)

    def count(self, team: str, change: int) -> None:
        self._held[team] += change
        self._taken += change
        if not self._held[team]:
            del self._held[team]
        if change < 0:
            self._serve_the_waiting()

    def _serve_the_waiting(self) -> None:
        while allowed := [team for team in self._waiting if self.allows(team, 1)]:
            queue = self._waiting.pop(team := min(allowed, key=self._held.__getitem__))
            if not (turn := queue.popleft()).cancelled():
                self.count(team, 1)
                turn.set_result(None)
            if queue:
                self._waiting[team] = queue


class Holding(contextlib.AbstractContextManager["Holding"]):
    """What one request or connection has of a share. Leaving its block gives that back."""

    def __init__(self, share: Share, team: str, amount: int = 0) -> None:
        self._share, self._team, self.amount = share, team, amount

    def can_grow_to(self, amount: int) -> bool:
        return amount <= self.amount or self._share.allows(self._team, amount - self.amount)

    def grow_to(self, amount: int) -> None:
        if not self.can_grow_to(amount):
            raise Exhausted(self._share.refusal)
        self.resize(amount)

    def resize(self, amount: int) -> None:
        """Counts what is held, whether or not the share allows it."""
        change, self.amount = amount - self.amount, amount
        if change:
            self._share.count(self._team, change)

    def release(self) -> None:
        self.resize(0)

    def release_after(self, running: concurrent.futures.Future[Any]) -> None:
        """A thread runs on when its caller is cancelled, and ends before its caller's next turn."""
        loop = asyncio.get_running_loop()

        def release(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self.release)

        running.add_done_callback(release)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Threads:
    """A pool of threads that teams share. Their time counts like time on the event loop."""

    def __init__(self, count: int, name: str) -> None:
        self._share = Share(count)
        self._pool = concurrent.futures.ThreadPoolExecutor(
            count, name, precedence.enrol_this_thread
        )

    async def run(self, work: Callable[[], T], patience: float | None = None) -> T:
        """Raises `TimeoutError` if no thread is free within `patience` seconds."""
        seconds = 0.0

        def timed() -> T:
            nonlocal seconds
            began = time.thread_time()
            try:
                return work()
            finally:
                seconds = time.thread_time() - began

        async with asyncio.timeout(patience):
            holding = await self._share.wait()
        holding.release_after(running := self._pool.submit(timed))
        try:
            with scheduler.in_a_thread():
                return await asyncio.wrap_future(running)
        finally:
            scheduler.charge(seconds)

    def shut_down(self) -> None:
        self._pool.shutdown()


class SharedExecutor(concurrent.futures.ThreadPoolExecutor):
    """A loop's default executor, in which no team's `asyncio.to_thread` takes every thread."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._share = Share(count)

    def submit(self, work: Callable[..., T], /, *arguments: Any, **options: Any) -> Any:
        """Only the loop calls this, and it accepts its own kind of future too."""
        call = functools.partial(work, *arguments, **options)
        if self._share.must_wait():
            return asyncio.create_task(self._run_in_turn(call))
        return self._start(call, self._share.take())

    async def _run_in_turn(self, call: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._start(call, await self._share.wait()))

    def _start(self, call: Callable[[], T], holding: Holding) -> concurrent.futures.Future[T]:
        holding.release_after(running := super().submit(call))
        return running


class TokenBucket:
    """Limits a rate."""

    def __init__(self, per_second: float, burst: float) -> None:
        self.per_second, self._burst = per_second, burst
        self._tokens, self._checked = burst, time.monotonic()

    @property
    def is_empty(self) -> bool:
        """As the last `take` left it."""
        return self._tokens < 1

    def take(self) -> bool:
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._checked) * self.per_second)
        self._checked = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
