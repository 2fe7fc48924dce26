"""A handle on a network namespace."""

import contextlib
import os
import socket
from collections.abc import Iterator

from core.host import linux

_CURRENT = "/proc/thread-self/ns/net"


class NetworkNamespace:
    """Holds the namespace by a descriptor, because each mount on the host slows jailer and runc."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_RDONLY)

    @classmethod
    def create(cls) -> "NetworkNamespace":
        with _returning():
            linux.unshare(linux.CLONE_NEWNET)
            return cls(_CURRENT)

    @classmethod
    def of_process(cls, pid: int) -> "NetworkNamespace":
        return cls(f"/proc/{pid}/ns/net")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves this thread into the namespace for the block. Never await inside the block."""
        with _returning():
            linux.setns(self.descriptor)
            yield

    def tcp_socket(self) -> socket.socket:
        """Creates a socket in the namespace. It stays there, whichever thread uses it."""
        with self.entered():
            return socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)

    def close(self) -> None:
        descriptor, self.descriptor = self.descriptor, -1  # The number may be reused.
        os.close(descriptor)


@contextlib.contextmanager
def _returning() -> Iterator[None]:
    with linux.opened(_CURRENT) as home:
        try:
            yield
        finally:
            linux.setns(home)
