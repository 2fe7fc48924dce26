"""Decoding a `SendInput` message as it arrives, for one that is too large to hold.

Nearly all of such a message is one string of base64. What comes before that string names the
process, because protobuf's encoders write fields in the order of their numbers.
"""

import base64
import re
from collections.abc import AsyncIterator

from core.model.errors import InvalidRequest
from core.web.http import parse_json

MAX_HEAD = 16 * 1024
_OPENING = re.compile(rb'"(stdin|pty)"\s*:\s*"')
_CLOSING = b'"}}'
_LONGEST_ESCAPE = len(rb"\u002B")


def split(start: bytearray) -> tuple[bytes, bytes] | None:
    """Returns the message with its string left empty, and as much of the string as `start` has."""
    if (opening := _OPENING.search(start, 0, MAX_HEAD)) and b'"process"' in start[: opening.end()]:
        return bytes(start[: opening.end()] + _CLOSING), bytes(start[opening.end() :])
    return None


async def decoded(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yields the input. The chunks go from the start of the string to the end of the message."""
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
        raise InvalidRequest("a large message must end with its input")
