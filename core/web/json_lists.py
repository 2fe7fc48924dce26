"""Lists whose length a team or a guest chooses. They are sent as they are read."""

import contextlib
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Generic, Self, TypeVar

import msgspec

from core.web.exchange import Streamed

T = TypeVar("T")
Shape = TypeVar("Shape")

HERE = msgspec.Raw(b"[\0]")  # Marks the list's place in a larger document. No JSON has a NUL.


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
        headers = {"content-type": "application/json", **headers}
        return await cls.read_ahead(headers, pieces(batches, render, document))


async def pieces(
    batches: AsyncGenerator[Sequence[T], None], render: Callable[[T], object], document: object
) -> AsyncGenerator[bytes, None]:
    before, _, after = msgspec.json.encode(document).partition(b"\0")
    comma = b""
    async with contextlib.aclosing(batches):
        yield before
        async for batch in batches:
            if batch:
                yield comma + msgspec.json.encode(list(map(render, batch)))[1:-1]
                comma = b","
            del batch  # Or it would be held while the next is read.
    yield after
