"""Watches one directory for changes, using the kernel's inotify."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterator

from .tree import walk

_MODIFY, _ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 2, 4, 0x40, 0x80, 0x100, 0x200
_DELETE_SELF, _MOVE_SELF, _OVERFLOW, _IGNORED = 0x400, 0x800, 0x4000, 0x8000
_ONLY_DIRECTORY, _SKIP_UNLINKED, _IS_DIRECTORY = 0x100_0000, 0x400_0000, 0x4000_0000
_KINDS = {
    _CREATE: "create",
    _MOVED_TO: "create",
    _MODIFY: "write",
    _ATTRIB: "chmod",
    _DELETE: "remove",
    _DELETE_SELF: "remove",
    _MOVED_FROM: "rename",
    _MOVE_SELF: "rename",
}
_EVERY_KIND = sum(_KINDS)
_EVENT = struct.Struct("iIII")
_NETWORK_FILE_SYSTEMS = {0x6969, 0x517B, 0xFF53_4D42, 0xFE53_4D42, 0x6573_5546}  # NFS, SMB, FUSE

_libc = ctypes.CDLL(None, use_errno=True)


class Inotify:
    def __init__(self, root: str, recursive: bool) -> None:
        self.root = root
        self.missed_changes = False
        self._recursive = recursive
        self._directories: dict[int, str] = {}
        self.descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        try:
            self._watch(root)
            if recursive:
                self._watch_below(root)
        except BaseException:
            self.close()
            raise

    def read(self) -> list[tuple[str, str]]:
        """Returns some pending changes as (kind, path), or an empty list if there are none."""
        with contextlib.suppress(BlockingIOError):
            while True:
                if changes := list(self._parse(os.read(self.descriptor, 65536))):
                    return changes
        return []

    def close(self) -> None:
        os.close(self.descriptor)

    def _parse(self, data: bytes) -> Iterator[tuple[str, str]]:
        offset = 0
        while offset < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, offset)
            offset += _EVENT.size + length
            name = os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
            directory = self._directories.get(watch)
            if mask & _OVERFLOW:
                self.missed_changes = True
            elif mask & _IGNORED:
                self._directories.pop(watch, None)
            # A subdirectory's own changes are also reported by its parent.
            elif directory and (name or directory == self.root):
                path = os.path.join(directory, name) if name else directory
                yield _KINDS.get(mask & _EVERY_KIND, "write"), path
                if self._recursive and mask & _IS_DIRECTORY and name:
                    yield from self._track_subdirectory(path, mask)

    def _track_subdirectory(self, path: str, mask: int) -> Iterator[tuple[str, str]]:
        if mask & _MOVED_FROM:
            for watch, directory in list(self._directories.items()):
                if directory == path or directory.startswith(path + "/"):
                    _libc.inotify_rm_watch(self.descriptor, watch)
                    del self._directories[watch]
        elif mask & (_CREATE | _MOVED_TO):
            try:
                self._watch(path)
                # Files that were created before the directory was watched raised no event.
                for found in self._watch_below(path):
                    if mask & _CREATE:
                        yield "create", found.path
                        if found.is_file(follow_symlinks=False):
                            yield "write", found.path
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                self.missed_changes = True

    def _watch_below(self, directory: str) -> list[os.DirEntry[str]]:
        everything = []
        for found in walk(directory):
            everything.append(found)
            if found.is_dir(follow_symlinks=False):
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    self._watch(found.path)
        return everything

    def _watch(self, directory: str) -> None:
        mask = _EVERY_KIND | _ONLY_DIRECTORY | _SKIP_UNLINKED
        watch = _checked(_libc.inotify_add_watch(self.descriptor, os.fsencode(directory), mask))
        self._directories[watch] = directory


def is_network_mount(path: str) -> bool:
    statfs = (ctypes.c_ulong * 16)()
    _checked(_libc.statfs(os.fsencode(path), statfs))
    return statfs[0] in _NETWORK_FILE_SYSTEMS


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
