"""The agent's end of one connection from the host."""

import json
import select
import socket
import threading
from collections.abc import Iterable, Iterator

from . import wire

_BATCH_BYTES = 64 * 1024
_WORTH_COPYING = 32 * 1024  # Smaller payloads are joined to their header, to save a system call.


class HungUp(Exception):
    """The host has disconnected. This is not an OSError, so it is never taken for a file error."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.sending = threading.RLock()  # A process's output is sent from another call's thread.

    def receive(self) -> tuple[wire.Kind, bytes]:
        try:
            kind, length = wire.parse_header(self._exactly(wire.HEADER.size))
            return kind, self._exactly(length)
        except (OSError, ValueError) as error:
            raise HungUp from error

    def body(self) -> Iterator[bytes]:
        while (frame := self.receive())[0] is wire.Kind.DATA:
            yield frame[1]

    def send(self, kind: wire.Kind, payload: bytes) -> None:
        try:
            with self.sending:
                if len(payload) < _WORTH_COPYING:
                    self.socket.sendall(wire.frame(kind, payload))
                else:
                    self.socket.sendall(wire.HEADER.pack(kind, len(payload)), socket.MSG_MORE)
                    self.socket.sendall(payload)
        except OSError as error:
            raise HungUp from error

    def send_json(self, kind: wire.Kind, value: object) -> None:
        self.send(kind, _encode(value))

    def send_batches(self, values: Iterable[object]) -> None:
        """Sends any number of values as EVENT frames that each hold an array."""
        batch = bytearray()
        for value in values:
            if len(batch) > _BATCH_BYTES:
                self.send(wire.Kind.EVENT, b"[" + batch[1:] + b"]")
                batch.clear()
            batch += b"," + _encode(value)
        if batch:
            self.send(wire.Kind.EVENT, b"[" + batch[1:] + b"]")

    def wait(self, descriptor: int | None = None, events: int = 0, timeout: float = -1) -> int:
        """Waits for `events` on `descriptor` and returns them. Raises if the host disconnects."""
        poll = select.poll()
        poll.register(self.socket, select.POLLRDHUP)
        if descriptor is not None:
            poll.register(descriptor, events)
        ready = dict(poll.poll(timeout * 1000))
        if self.socket.fileno() in ready:
            raise HungUp
        return sum(ready.values())

    def close(self) -> None:
        with self.sending:
            self.socket.close()

    def _exactly(self, count: int) -> bytes:
        data = b""
        while len(data) < count:  # This loops only if a signal or a freeze interrupts `recv`.
            if not (more := self.socket.recv(count - len(data), socket.MSG_WAITALL)):
                raise HungUp
            data += more
        return data


def _encode(value: object) -> bytes:
    # A file name need not be UTF-8. Its stray bytes become "?".
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
