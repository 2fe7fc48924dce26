"""Passing a connection from one process to another, over a Unix socket."""

import logging
import socket
from collections.abc import AsyncIterator

from core.network.streams import readable

log = logging.getLogger(__name__)


def pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(type=socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)


def give(channel: socket.socket, sock: socket.socket) -> bool:
    """Returns False, and leaves `sock` open, if the other side has too many waiting or is gone."""
    try:
        socket.send_fds(channel, [b"."], [sock.fileno()])
    except OSError:
        return False
    sock.close()
    return True


async def received(channel: socket.socket) -> AsyncIterator[socket.socket]:
    """Ends when the other side is gone."""
    while True:
        await readable(channel)
        try:
            message, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        except ConnectionError:
            return
        if not message:
            return
        if descriptors:
            yield socket.socket(fileno=descriptors[0])
        else:
            log.warning("A connection was dropped, because this process has too many files open.")
