"""Compresses and decompresses with gzip, in bounded steps, off the loop and in the team's time."""

import contextlib
import functools
import zlib
from collections.abc import AsyncGenerator, AsyncIterable

from core.host.shares import Threads
from core.model.errors import InvalidRequest

# A body may be this many gzip members in a row, and one more for each KiB that it unpacks to.
MAX_MEMBERS = 1000

_GZIP = 16 + zlib.MAX_WBITS
_STEP = 1024 * 1024
_threads = Threads(8, "gzip")


async def compress(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    compressor = zlib.compressobj(1, wbits=_GZIP)
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            if packed := await _threads.run(functools.partial(compressor.compress, chunk)):
                yield packed
    yield compressor.flush()


async def compress_whole(data: bytes) -> bytes:
    return await _threads.run(lambda: zlib.compress(data, 1, _GZIP))


async def decompress(chunks: AsyncIterable[bytes]) -> AsyncGenerator[bytes, None]:
    member, members, unpacked = zlib.decompressobj(_GZIP), 1, 0
    async for pending in chunks:
        more = True
        while more:
            if member.eof:
                member, members = zlib.decompressobj(_GZIP), members + 1
                if members > MAX_MEMBERS + unpacked // 1024:
                    raise InvalidRequest("the gzip body has too many members: pack it as one")
            try:
                plain = await _threads.run(functools.partial(member.decompress, pending, _STEP))
            except zlib.error as error:
                raise InvalidRequest(f"the body is not valid gzip: {error}") from None
            if plain:
                unpacked += len(plain)
                yield plain
            pending = member.unused_data if member.eof else member.unconsumed_tail
            more = bool(pending) or (len(plain) == _STEP and not member.eof)
    if not member.eof:
        raise InvalidRequest("the gzip body is cut short")
