"""The parts of a multipart/form-data body, pulled one after another without buffering any."""

import collections
import itertools
from collections.abc import AsyncIterator
from typing import NamedTuple

from python_multipart.multipart import MultipartParser, parse_options_header

from core.model.errors import InvalidRequest, TooLarge

MAX_PARTS = 100_000
_MAX_HEADER = 16 * 1024


class Part(NamedTuple):
    name: str
    filename: str


class MultipartReader:
    def __init__(self, content_type: str, body: AsyncIterator[bytes]) -> None:
        self._body = body
        # Each part is followed by its data, and then by None to mark its end.
        self._events: collections.deque[Part | bytes | None] = collections.deque()
        self._header_name, self._header_value = bytearray(), bytearray()
        self._disposition = b""
        self._count = itertools.count(1)
        self._ended = False
        boundary = parse_options_header(content_type)[1].get(b"boundary", b"")
        if not 0 < len(boundary) <= 200:
            raise InvalidRequest("the multipart Content-Type has no usable boundary")
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, a, b: self._header_name.extend(data[a:b]),
                "on_header_value": lambda data, a, b: self._header_value.extend(data[a:b]),
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_part,
                "on_part_data": lambda data, a, b: self._events.append(bytes(data[a:b])),
                "on_part_end": lambda: self._events.append(None),
                "on_end": self._on_end,
            },
            max_header_size=_MAX_HEADER,
        )

    async def next_part(self) -> Part | None:
        """Skips whatever is unread of the current part."""
        while self._events or not self._ended:
            if not self._events:
                await self._read_more()
            elif isinstance(event := self._events.popleft(), Part):
                return event
        return None

    async def content(self) -> AsyncIterator[bytes]:
        while True:
            if not self._events:
                await self._read_more()
            elif isinstance(event := self._events.popleft(), bytes):
                yield event
            else:
                return

    async def _read_more(self) -> None:
        if (chunk := await anext(self._body, None)) is None:
            raise InvalidRequest("the multipart body ends before its closing boundary")
        try:
            self._parser.write(chunk)
        except ValueError as error:
            raise InvalidRequest(f"malformed multipart body: {error}") from None

    def _on_header_end(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            self._disposition = bytes(self._header_value)
        self._header_name.clear()
        self._header_value.clear()

    def _on_part(self) -> None:
        if next(self._count) > MAX_PARTS:
            raise TooLarge(f"one upload may have {MAX_PARTS} parts at most")
        options = parse_options_header(self._disposition)[1]
        self._disposition = b""
        self._events.append(
            Part(*(options.get(key, b"").decode() for key in (b"name", b"filename")))
        )

    def _on_end(self) -> None:
        self._ended = True
