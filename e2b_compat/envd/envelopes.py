"""Connect's stream framing: a flag byte, a four-byte big-endian length, then a message. No I/O."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from core.model.errors import InvalidRequest, TooLarge

MAX_MESSAGE = 32 * 2**20

_HEADER = struct.Struct("!BI")
_PLAIN, _COMPRESSED, _END = 0, 1, 2


class Envelope(NamedTuple):
    payload: bytes
    is_compressed: bool = False


def message(payload: bytes, *, is_compressed: bool = False) -> bytes:
    return _HEADER.pack(_COMPRESSED if is_compressed else _PLAIN, len(payload)) + payload


def end(error: object = None) -> bytes:
    """The last envelope of a reply is JSON, whatever the others are."""
    payload = msgspec.json.encode({"error": error} if error else {})
    return _HEADER.pack(_END, len(payload)) + payload


def check_size(size: int) -> None:
    if size > MAX_MESSAGE:
        raise TooLarge(f"a message is over the limit of {MAX_MESSAGE // 2**20} MiB")


class Reader:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> Iterator[Envelope]:
        self._buffer += data
        while len(self._buffer) >= _HEADER.size:
            flags, length = _HEADER.unpack_from(self._buffer)
            if flags not in (_PLAIN, _COMPRESSED):
                raise InvalidRequest(f"a request's frame has flags {flags}, and may have 0 or 1")
            check_size(length)
            if len(self._buffer) < (size := _HEADER.size + length):
                return
            payload = bytes(self._buffer[_HEADER.size : size])
            del self._buffer[:size]
            yield Envelope(payload, flags == _COMPRESSED)

    def finish(self) -> None:
        if self._buffer:
            raise InvalidRequest("the request ends in the middle of a frame")
