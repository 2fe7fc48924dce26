"""Directory watchers. The host either streams a watcher's changes or polls for them."""

import contextlib
import errno
import os
import select
import threading

from .channel import Channel
from .entries import Describer
from .identity import Identity
from .tree import require_directory
from .wire import Fault, Kind, Refusal

MAX_WATCHERS = 100
MAX_UNREAD_CHANGES = 50_000


class Watcher:
    def __init__(self, root: str, recursive: bool, describe: bool, network_mounts: bool) -> None:
        from . import inotify  # ctypes is too large to load in every sandbox.

        if not network_mounts and inotify.is_network_mount(require_directory(root)):
            raise Refusal(Fault.INVALID, f"{root} is a network mount: allow those to watch it")
        try:
            self.inotify = inotify.Inotify(require_directory(root), recursive)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise Refusal(Fault.EXHAUSTED, f"{root} has too many directories") from None
            raise
        self._describe = describe
        self._unread: list[tuple[str, str]] = []
        self._lock = threading.Lock()
        self._closed = False

    def collect(self) -> None:
        with self._lock:
            for _ in range(32):  # This empties the kernel's queue, unless a writer refills it.
                if self._closed or not (changes := self.inotify.read()):
                    break
                for change in changes:
                    if len(self._unread) >= MAX_UNREAD_CHANGES:
                        self.inotify.missed_changes = True
                    elif self._unread[-1:] != [change]:
                        self._unread.append(change)

    def send_changes(self, channel: Channel) -> None:
        self.collect()
        with self._lock:
            changes, self._unread = self._unread, []
        describe = Describer() if self._describe and changes else None
        channel.send_batches(self._render(kind, path, describe) for kind, path in changes)
        if self.inotify.missed_changes and not changes:
            self.inotify.missed_changes = False
            raise Refusal(Fault.EXHAUSTED, "changes came faster than they were read: some are lost")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.inotify.close()

    def _render(self, kind: str, path: str, describe: Describer | None) -> dict[str, object]:
        change: dict[str, object] = {"kind": kind, "name": os.path.relpath(path, self.inotify.root)}
        if describe and kind not in ("remove", "rename"):
            with contextlib.suppress(OSError):
                change["entry"] = describe(path)
        return change


class Watchers:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._polled: dict[str, tuple[Watcher, int]] = {}

    def stream(self, channel: Channel, user: str | None, path: str, **options: bool) -> None:
        watcher = Watcher(self._identity.account(user).resolve(path), **options)
        with contextlib.closing(watcher):
            channel.send_json(Kind.EVENT, [])
            while True:
                if not watcher.inotify.missed_changes:
                    channel.wait(watcher.inotify.descriptor, select.POLLIN)
                watcher.send_changes(channel)

    def create(self, _: Channel, user: str | None, path: str, **options: bool) -> str:
        if len(self._polled) >= MAX_WATCHERS:
            raise Refusal(Fault.EXHAUSTED, f"{MAX_WATCHERS} watchers exist: stop some")
        watcher = Watcher(self._identity.account(user).resolve(path), **options)
        name, stop = "w" + os.urandom(8).hex(), os.eventfd(0)
        threading.Thread(target=_collect_until, args=(watcher, stop), daemon=True).start()
        self._polled[name] = watcher, stop
        return name

    def poll(self, channel: Channel, name: str) -> None:
        _found(self._polled.get(name), name)[0].send_changes(channel)

    def remove(self, _: Channel, name: str) -> None:
        os.eventfd_write(_found(self._polled.pop(name, None), name)[1], 1)


def _collect_until(watcher: Watcher, stop: int) -> None:
    """Reads between polls too, because a new subdirectory needs its own watch at once."""
    poll = select.poll()
    poll.register(watcher.inotify.descriptor, select.POLLIN)
    poll.register(stop, select.POLLIN)
    while stop not in dict(poll.poll()):
        watcher.collect()
    watcher.close()
    os.close(stop)


def _found(polled: tuple[Watcher, int] | None, name: str) -> tuple[Watcher, int]:
    if polled is None:
        raise Refusal(Fault.NOT_FOUND, f"watcher with id {name} not found")
    return polled
