"""Decoding a `SendInput` message as it arrives, for one that is too large to hold.

Nearly all of such a message is its input. What comes before that names the process, because
protobuf's encoders write fields in the order of their numbers.
"""

import base64
import re
from collections.abc import AsyncIterator

from core.model.errors import InvalidRequest, TooLarge
from core.web.http import parse_json
from e2b_compat.envd import codecs

MAX_HEAD = 16 * 1024

_OUT_OF_ORDER = "in a message of over 32 MiB, the process must precede the input"
_MORE_FOLLOWS = "a large message must end with its input"

_OPENING = re.compile(rb'"(stdin|pty)"\s*:\s*"')
_CLOSING = b'"}}'
_LONGEST_ESCAPE = len(rb"\u002B")

_PROCESS, _INPUT = 0x0A, 0x12  # The tags of fields 1 and 2, each of which has a length.
_TAG_AND_LENGTH = re.compile(rb"([\x0a\x12])([\x80-\xff]{0,4}[\x00-\x7f])")


def split(
    codec: codecs.Codec, start: bytes, rest: AsyncIterator[bytes]
) -> tuple[bytes, AsyncIterator[bytes]]:
    """Returns the message with its input left empty, and the input."""
    return (_split_json if isinstance(codec, codecs.Json) else _split_binary)(start, rest)


def _split_json(start: bytes, rest: AsyncIterator[bytes]) -> tuple[bytes, AsyncIterator[bytes]]:
    opening = _OPENING.search(start, 0, MAX_HEAD)
    if not (opening and b'"process"' in start[: opening.end()]):
        raise TooLarge(_OUT_OF_ORDER)
    return start[: opening.end()] + _CLOSING, _from_base64(_chain(start[opening.end() :], rest))


def _split_binary(start: bytes, rest: AsyncIterator[bytes]) -> tuple[bytes, AsyncIterator[bytes]]:
    first, process_at, process_size = _field_at(start, 0)
    second, input_at, input_size = _field_at(start, process_end := process_at + process_size)
    stdin_or_pty, data_at, data_size = _field_at(start, input_at)
    if (first, second) != (_PROCESS, _INPUT) or input_at + input_size != data_at + data_size:
        raise TooLarge(_OUT_OF_ORDER)
    emptied = start[:process_end] + bytes([_INPUT, 2, stdin_or_pty, 0])
    return emptied, _exactly(data_size, _chain(start[data_at:], rest))


def _field_at(message: bytes, offset: int) -> tuple[int, int, int]:
    """Returns the field's tag, and the offset and size of its value."""
    if not (field := _TAG_AND_LENGTH.match(message, offset, MAX_HEAD)):
        raise TooLarge(_OUT_OF_ORDER)
    size = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(field[2]))
    return field[1][0], field.end(), size


async def _chain(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield start
    async for chunk in rest:
        yield chunk


async def _exactly(size: int, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    async for chunk in chunks:
        if (size := size - len(chunk)) < 0:
            break
        yield chunk
    if size:
        raise InvalidRequest(_MORE_FOLLOWS)


async def _from_base64(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The chunks go from the start of the string to the end of the message."""
    escape, letters, closing = b"", "", b""
    async for chunk in chunks:
        if closing:
            closing = (closing + b"".join(chunk.split()))[:MAX_HEAD]
            continue
        text, quote, after = (escape + chunk).partition(b'"')
        closing = quote + b"".join(after.split())
        if quote or (cut := text.find(b"\\", 1 - _LONGEST_ESCAPE)) < 0:
            cut = len(text)
        escape, letters = text[cut:], letters + parse_json(b'"%b"' % text[:cut], str)
        whole = len(letters) if quote else len(letters) // 4 * 4
        try:
            data, letters = base64.b64decode(letters[:whole], validate=True), letters[whole:]
        except ValueError as error:
            raise InvalidRequest(f"the input is not base64: {error}") from None
        yield data
    if closing != _CLOSING:
        raise InvalidRequest(_MORE_FOLLOWS)
