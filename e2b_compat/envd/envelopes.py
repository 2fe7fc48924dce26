"""Connect's stream framing: a flag byte, a four-byte big-endian length, then JSON. No I/O."""

import struct
from collections.abc import Iterator

import msgspec

from core.model.errors import InvalidRequest, TooLarge

MAX_MESSAGE = 32 * 2**20

_HEADER = struct.Struct("!BI")
_MESSAGE, _END = 0, 2


def message(value: object) -> bytes:
    return _envelope(_MESSAGE, value)


def end(error: object = None) -> bytes:
    return _envelope(_END, {"error": error} if error else {})


def _envelope(flags: int, value: object) -> bytes:
    payload = msgspec.json.encode(value)
    return _HEADER.pack(flags, len(payload)) + payload


class Reader:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._buffer += data
        while len(self._buffer) >= _HEADER.size:
            flags, length = _HEADER.unpack_from(self._buffer)
            if flags != _MESSAGE:
                raise InvalidRequest(f"a request's frame has flags {flags}: send it uncompressed")
            if length > MAX_MESSAGE:
                raise TooLarge(f"a message is over the limit of {MAX_MESSAGE // 2**20} MiB")
            if len(self._buffer) < (size := _HEADER.size + length):
                return
            payload = bytes(self._buffer[_HEADER.size : size])
            del self._buffer[:size]
            yield payload

    def finish(self) -> None:
        if self._buffer:
            raise InvalidRequest("the request ends in the middle of a frame")
