"""Keeping calls that touch one file apart."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from .channel import Channel

_BETWEEN_CHECKS = 1.0  # Of whether a waiting call's host is still there.


class Turns:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._taken: set[object] = set()
        self._rewrites = 0
        self._is_frozen = False

    @contextlib.contextmanager
    def at(self, channel: Channel, key: object) -> Iterator[None]:
        """One call at a time is in this block for each key."""
        with self._changed:
            self._wait(channel, lambda: key not in self._taken)
            self._taken.add(key)
        try:
            yield
        finally:
            with self._changed:
                self._taken.remove(key)
                self._changed.notify_all()

    @contextlib.contextmanager
    def between_freezes(self, channel: Channel) -> Iterator[None]:
        """No pause or snapshot saves the disk while a call is in this block."""
        with self._changed:
            self._wait(channel, lambda: not self._is_frozen)
            self._rewrites += 1
        try:
            yield
        finally:
            with self._changed:
                self._rewrites -= 1
                self._changed.notify_all()

    def freeze(self, channel: Channel) -> None:
        with self._changed:
            channel.wait(timeout=0)  # A host that gave up waiting may have sent its thaw already.
            self._is_frozen = True
            self._wait(channel, lambda: not self._rewrites)

    def thaw(self) -> None:
        with self._changed:
            self._is_frozen = False
            self._changed.notify_all()

    def _wait(self, channel: Channel, is_ready: Callable[[], bool]) -> None:
        """A call that was cancelled while it waited must not undo a later one."""
        while not is_ready():
            self._changed.wait(_BETWEEN_CHECKS)
            channel.wait(timeout=0)
