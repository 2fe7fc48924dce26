"""Relaying between two sockets without copying the bytes into this process."""

import asyncio
import contextlib
import fcntl
import functools
import os
import socket
import sys
import termios

from core.network.streams import CHUNK, SocketStream, Stream, copy, together

_PIPE_BYTES = 2**20


async def splice(one: Stream, other: Stream) -> None:
    """Relays both ways until both have ended. Streams that are not plain sockets are copied."""
    if isinstance(one, SocketStream) and isinstance(other, SocketStream):
        await together(_pour(one, other), _pour(other, one))
    else:
        await together(copy(one, other), copy(other, one))


async def _pour(source: SocketStream, target: SocketStream) -> None:
    await target.send(source.take_unread())
    while True:
        try:
            taken, rest = _move(source.socket, target.socket)
        except BlockingIOError:
            await source.ready(writing=False)
            continue
        if not taken:
            return await target.send_eof()
        source.received += taken
        target.sent += taken - len(rest)
        await asyncio.sleep(0)  # A peer that always has more must not hold the event loop.
        if rest:
            await target.send(rest)


def _move(source: socket.socket, target: socket.socket) -> tuple[int, bytes]:
    """Returns the number of bytes taken from `source`, and those that `target` had no room for.

    All connections share one pipe, so this function must either leave it empty or discard it.
    """
    (out, into), taken = _pipe(), 0
    with contextlib.suppress(BlockingIOError):
        taken = os.splice(source.fileno(), into, _room_in(target), flags=os.SPLICE_F_NONBLOCK)
    if not taken:  # A splice also stops at TCP's urgent byte, which `recv` skips.
        data = source.recv(CHUNK)
        return len(data), data
    left, rest = taken, b""
    try:
        with contextlib.suppress(BlockingIOError):
            while left:
                left -= os.splice(out, target.fileno(), left, flags=os.SPLICE_F_NONBLOCK)
        while len(rest) < left:
            rest += os.read(out, left - len(rest))
    except BaseException:
        _pipe.cache_clear()
        os.close(out)
        os.close(into)
        raise
    return taken, rest


def _room_in(target: socket.socket) -> int:
    """How much to take for `target`. More would pile up here whenever its reader stalls."""
    capacity = target.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) // 2
    queued = int.from_bytes(fcntl.ioctl(target.fileno(), termios.TIOCOUTQ, bytes(4)), sys.byteorder)
    return min(max(capacity - queued, CHUNK), _PIPE_BYTES)


@functools.cache
def _pipe() -> tuple[int, int]:
    out, into = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
    with contextlib.suppress(PermissionError):  # The host's lower limit is good enough.
        fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return out, into
