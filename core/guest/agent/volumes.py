"""A microVM's mounts of volumes, which the host serves over NFS. Each is known by its port."""

import contextlib
import os
import signal
from collections.abc import Collection, Iterator

from .channel import Channel
from .wire import Fault, Refusal

# Nothing that another sandbox could change is cached, except a file's data while it is open.
_OPTIONS = "vers=4.2,proto=tcp,sec=sys,hard,noresvport,actimeo=0,lookupcache=positive,nosharecache"
# A file server that has restarted knows of no locks. The host says when one is not to be retaken.
_RETAKE_LOCKS = "/sys/module/nfs/parameters/recover_lost_locks"
_READ_ONLY, _NO_DEVICES, _FORCE_AND_DETACH = 1, 4, 3


class _Mounted:  # Not a NamedTuple, because importing `typing` would slow every sandbox's start.
    def __init__(self, path: str, device: tuple[int, int]) -> None:
        self.path, self.device = path, device


class Volumes:
    def __init__(self) -> None:
        self._mounted: dict[int, _Mounted] = {}
        self._are_wanted = True

    def mount(self, _: Channel, address: str, mounts: list[tuple[int, str, bool]]) -> None:
        """Makes these the only ones. Any that a restored guest has already is left as it is."""
        self._are_wanted = True
        self._drop(self._mounted.keys() - {port for port, *_ in mounts})
        for port, path, read_only in mounts:
            if port not in self._mounted:
                self._mounted[port] = _mount(address, port, path, read_only)

    def note_restore(self) -> None:
        self._are_wanted = False

    def drop_unless_wanted(self) -> None:
        """A sandbox that starts from a snapshot does not have the volumes of its source."""
        if not self._are_wanted:
            self._drop(list(self._mounted))

    def paths(self) -> list[str]:
        return [each.path for each in self._mounted.values()]

    def has_locks(self) -> bool:
        return bool(self._mounted) and self._shows_lock("/proc/locks", self._mounted)

    def end_lock_holders(self, _: Channel, ports: list[int]) -> int:
        """Returns how many processes there were."""
        holders = set(self._holders(ports)) if self.has_locks() else set()
        for pid in holders:
            with contextlib.suppress(OSError):  # The pid is of the user's namespace, not of ours.
                process = os.open(f"/proc/{pid}", os.O_RDONLY)
                try:
                    signal.pidfd_send_signal(process, signal.SIGKILL)
                finally:
                    os.close(process)
        return len(holders)

    def _holders(self, ports: Collection[int]) -> Iterator[str]:
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                files = os.listdir(directory := f"/proc/{pid}/fdinfo")
                if any(self._shows_lock(f"{directory}/{each}", ports) for each in files):
                    yield pid

    def _shows_lock(self, listing: str, ports: Collection[int]) -> bool:
        marks = [
            b" %02x:%02x:" % each.device for port, each in self._mounted.items() if port in ports
        ]
        with contextlib.suppress(OSError), open(listing, "rb") as lines:
            return any(mark in line and b"->" not in line for line in lines for mark in marks)
        return False

    def _drop(self, ports: Collection[int]) -> None:
        for mounted in map(self._mounted.pop, ports):
            path, (major, minor) = mounted.path, mounted.device
            # Calls on files that are still open then fail, where they would wait for ever.
            with (
                contextlib.suppress(OSError),
                open(f"/sys/fs/nfs/{major}:{minor}/shutdown", "w") as off,
            ):
                off.write("1")
            with contextlib.suppress(OSError):
                _call("umount2", os.fsencode(path), _FORCE_AND_DETACH)


def _mount(address: str, port: int, path: str, read_only: bool) -> _Mounted:
    source, options = f"{address}:/", f"{_OPTIONS},addr={address},port={port}"
    flags = _NO_DEVICES | _READ_ONLY * read_only
    try:
        os.makedirs(path, exist_ok=True)
        _call("mount", source.encode(), os.fsencode(path), b"nfs4", flags, options.encode())
    except OSError as error:
        message = f"a volume cannot be mounted at {path!r}: {error.strerror}"
        raise Refusal(Fault.INVALID, message) from None
    with open(_RETAKE_LOCKS, "w") as switch:
        switch.write("1")
    device = os.stat(path).st_dev
    return _Mounted(path, (os.major(device), os.minor(device)))


def _call(name: str, *arguments: bytes | int) -> None:
    import ctypes  # Too large to load in every sandbox.

    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
