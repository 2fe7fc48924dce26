"""Compresses and decompresses streams with gzip, in bounded steps and off the event loop."""

import asyncio
import zlib
from collections.abc import AsyncIterable, AsyncIterator

from core.model.errors import InvalidRequest

_GZIP = 16 + zlib.MAX_WBITS
_STEP = 1024 * 1024


async def compress(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    compressor = zlib.compressobj(1, wbits=_GZIP)
    async for chunk in chunks:
        if packed := await asyncio.to_thread(compressor.compress, chunk):
            yield packed
    yield compressor.flush()


async def decompress(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    member = zlib.decompressobj(_GZIP)
    async for pending in chunks:
        more = True
        while more:
            if member.eof:  # Several members may follow each other.
                member = zlib.decompressobj(_GZIP)
            try:
                plain = await asyncio.to_thread(member.decompress, pending, _STEP)
            except zlib.error as error:
                raise InvalidRequest(f"the body is not valid gzip: {error}") from None
            if plain:
                yield plain
            pending = member.unused_data if member.eof else member.unconsumed_tail
            more = bool(pending) or (len(plain) == _STEP and not member.eof)
    if not member.eof:
        raise InvalidRequest("the gzip body is cut short")
