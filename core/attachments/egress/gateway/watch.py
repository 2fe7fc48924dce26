"""Ends a relay of HTTP/1.1 if its guest is idle for too long, or leaves before its response.

A timer and a task for each request would cost more than a quick request does. So one timer looks in
now and then, and the guest is watched only if it is waiting at that moment.
"""

import asyncio
import contextlib
import time

from core.network.streams import Stream, TlsStream, cancel_all

IDLE_SECONDS = 300
HALF_CLOSED_SECONDS = 30
_QUICK_SECONDS = 0.1


class Watch(contextlib.AbstractAsyncContextManager["Watch"]):
    def __init__(self, guest: Stream, deadline: asyncio.Timeout) -> None:
        self._guest, self._deadline = guest, deadline
        self._idle_since: float | None = None
        self._is_waiting = False
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None

    async def __aexit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        await self.give_the_guest_back()

    async def await_a_request(self) -> None:
        await self.give_the_guest_back()
        self._idle_since = time.monotonic()
        self._look_in_soon()

    def note_a_request(self) -> None:
        self._idle_since = None
        if self._deadline.when() is not None and not self._deadline.expired():
            self._deadline.reschedule(None)

    def await_the_response(self) -> None:
        """Call once the request is whole. Until the next call, only this reads from the guest."""
        self._is_waiting = True
        self._look_in_soon()

    async def give_the_guest_back(self) -> None:
        self._is_waiting = False
        if task := self._task:
            self._task = None
            await cancel_all([task])

    def _look_in_soon(self) -> None:
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_QUICK_SECONDS, self._look_in)

    def _look_in(self) -> None:
        self._timer = None
        if self._idle_since is not None:
            self._end_in(self._idle_since + IDLE_SECONDS - time.monotonic())
        elif self._is_waiting and not self._task:
            self._task = asyncio.create_task(self._end_when_it_leaves())

    def _end_in(self, seconds: float) -> None:
        if not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)

    async def _end_when_it_leaves(self) -> None:
        """An abandoned request then ends at the origin too."""
        with contextlib.suppress(OSError):
            if data := await self._guest.receive():
                return self._guest.unread(data)  # The guest has begun its next request.
            if not isinstance(self._guest, TlsStream):
                await asyncio.sleep(HALF_CLOSED_SECONDS)  # It may still be reading.
        return self._end_in(0)
