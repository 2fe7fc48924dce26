"""Connects the host to a service that listens only on the guest's loopback address."""

import contextlib
import socket
import threading

from . import wire
from .channel import Channel, HungUp
from .wire import Fault, Kind, Refusal


def tunnel(channel: Channel, port: int) -> None:
    """After one empty EVENT, the connection carries the service's bytes and no more frames."""
    with _connect(port) as service:
        channel.send(Kind.EVENT, b"")
        inward = threading.Thread(target=_copy, args=(channel.socket, service), daemon=True)
        inward.start()
        _copy(service, channel.socket)
        inward.join()
    raise HungUp


def _connect(port: int) -> socket.socket:
    for family, address in ((socket.AF_INET, b"127.0.0.1"), (socket.AF_INET6, b"::1")):
        with contextlib.suppress(OSError), socket.socket(family) as attempt:
            if port != wire.PORT and attempt.connect_ex((address, port)) == 0:
                attempt.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return attempt.dup()
    raise Refusal(Fault.NOT_FOUND, f"nothing listens on port {port}")


def _copy(source: socket.socket, target: socket.socket) -> None:
    try:
        while data := source.recv(wire.CHUNK):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, target):  # Wakes the other direction.
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
