"""Locks that keep calls on one file apart, and keep a freeze from interrupting an overwrite."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from .channel import Channel

_BETWEEN_CHECKS = 1.0  # Seconds between checks that a waiting call's host is still connected.


class FileLocks:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._held: set[object] = set()
        self._overwrites = 0
        self._is_frozen = False

    @contextlib.contextmanager
    def hold(self, channel: Channel, key: object) -> Iterator[None]:
        """Holds an exclusive lock on `key`."""
        with self._changed:
            self._wait(channel, lambda: key not in self._held)
            self._held.add(key)
        try:
            yield
        finally:
            with self._changed:
                self._held.remove(key)
                self._changed.notify_all()

    @contextlib.contextmanager
    def between_freezes(self, channel: Channel) -> Iterator[None]:
        """Delays any pause or snapshot until the block has ended."""
        with self._changed:
            self._wait(channel, lambda: not self._is_frozen)
            self._overwrites += 1
        try:
            yield
        finally:
            with self._changed:
                self._overwrites -= 1
                self._changed.notify_all()

    def freeze(self, channel: Channel) -> None:
        with self._changed:
            channel.wait(timeout=0)  # Stop if the host gave up. It may have sent its thaw already.
            self._is_frozen = True
            self._wait(channel, lambda: not self._overwrites)

    def thaw(self) -> None:
        with self._changed:
            self._is_frozen = False
            self._changed.notify_all()

    def _wait(self, channel: Channel, is_ready: Callable[[], bool]) -> None:
        """Waits, but raises if the call is cancelled, so that it cannot undo a later call."""
        while not is_ready():
            self._changed.wait(_BETWEEN_CHECKS)
            channel.wait(timeout=0)
