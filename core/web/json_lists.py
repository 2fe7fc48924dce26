"""Lists whose length a team or a guest chooses. They are sent as they are read."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Generic, Self, TypeVar

import msgspec

from core.web.exchange import Streamed

T = TypeVar("T")
Shape = TypeVar("Shape")

HERE = msgspec.Raw(b"[\0]")  # Marks the list's place in a larger document. No JSON has a NUL.
_READ_AHEAD = 256 * 1024


class JsonList(Streamed, Generic[Shape]):
    """`Shape` is the type of the whole document, for OpenAPI."""

    @classmethod
    async def of(
        cls,
        batches: AsyncGenerator[Sequence[T], None],
        render: Callable[[T], object],
        document: object = HERE,
        headers: Mapping[str, str] = {},
    ) -> Self:
        """Reads the first items now, so that an early failure still gets its proper status."""
        chunks = _chunks(batches, render, document)
        await anext(chunks)
        return cls({"content-type": "application/json", **headers}, chunks)


async def _chunks(
    batches: AsyncGenerator[Sequence[T], None], render: Callable[[T], object], document: object
) -> AsyncGenerator[bytes, None]:
    """The first chunk is empty, and says that the next is ready."""
    before, _, after = msgspec.json.encode(document).partition(b"\0")
    unsent, comma, has_begun = bytearray(before), b"", False
    async with contextlib.aclosing(batches):
        async for batch in batches:
            if batch:
                unsent += comma + msgspec.json.encode(list(map(render, batch)))[1:-1]
                comma = b","
            if len(unsent) > _READ_AHEAD:
                if not has_begun:
                    has_begun = True
                    yield b""
                chunk, unsent = bytes(unsent), bytearray()
                yield chunk
    if not has_begun:
        yield b""
    yield bytes(unsent + after)
