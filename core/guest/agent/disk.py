"""Operations on a microVM's root disk, which the host cannot inspect or limit from outside.

Each call keeps the disk in a special state only while the host stays connected. The disk therefore
returns to normal if the server dies, or if a snapshot of that state is restored.
"""

import contextlib
import fcntl
import os
import struct
import threading
from collections.abc import Iterator

from .channel import Channel
from .wire import Kind

_RESERVED_BLOCKS = "/sys/fs/ext4/vda/reserved_clusters"  # No process can allocate these.
_FREEZE, _THAW, _GET_MAP = 0xC004_5877, 0xC004_5878, 0xC0C0_583B
_HEAD, _RECORD = struct.Struct("8xII48x"), struct.Struct("IIQQQQ24x")
_END_OF_DISK = _RECORD.pack(*[2**32 - 1] * 2, *[2**64 - 1] * 3, 0)
_BATCH, _SPECIAL_OWNER, _LAST, _FREE = 1024, 0x10, 0x20, 1

_capping, _freezing = threading.Lock(), threading.Lock()


def cap_disk(channel: Channel) -> None:
    """Reserves all free blocks, so that only space that is freed from now on can be written."""
    with _capping, open(_RESERVED_BLOCKS, "r+b", 0) as reserved:
        usual = int(reserved.read())
        os.pwrite(reserved.fileno(), b"%d" % max(os.statvfs("/").f_bfree, usual), 0)
        try:
            channel.wait()
        finally:
            os.pwrite(reserved.fileno(), b"%d" % usual, 0)


def free_blocks(channel: Channel) -> None:
    """Freezes the disk and sends its unused ranges. It stays frozen until the host's body ends.

    Firecracker's block device has no discard, so the host punches holes in the disk's file instead.
    """
    with _freezing, contextlib.ExitStack() as undo:
        undo.callback(os.close, root := os.open("/", os.O_RDONLY))
        fcntl.ioctl(root, _FREEZE)
        undo.callback(fcntl.ioctl, root, _THAW)
        channel.send_batches(_unused(root))
        channel.send_json(Kind.EVENT, [])
        for _ in channel.body():
            pass


def _unused(root: int) -> Iterator[tuple[int, int]]:
    """Yields the offset and length of each free extent, in bytes."""
    after = bytes(_RECORD.size)
    while True:
        request = _HEAD.pack(_BATCH, 0) + after + _END_OF_DISK
        reply = bytearray(request + bytes(_BATCH * _RECORD.size))
        fcntl.ioctl(root, _GET_MAP, reply)
        records = reply[len(request) :][: _HEAD.unpack_from(reply)[1] * _RECORD.size]
        flags = _LAST
        for _, flags, offset, owner, _, length in _RECORD.iter_unpack(records):
            if flags & _SPECIAL_OWNER and owner == _FREE:
                yield offset, length
        if flags & _LAST:
            return
        after = bytes(records[-_RECORD.size :])
