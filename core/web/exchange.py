"""One request and the writing of its response."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Self

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from core.host import scheduler
from core.network.messages import Headers
from core.teams import budget

_BODY_PATIENCE = 1
_READ_AHEAD = 256 * 1024


@dataclasses.dataclass
class Streamed:
    """A successful response whose body is sent as it is produced."""

    headers: Mapping[str, str]
    chunks: AsyncGenerator[bytes, None]

    @classmethod
    async def read_ahead(
        cls, headers: Mapping[str, str], pieces: AsyncGenerator[bytes, None]
    ) -> Self:
        """Reads the first pieces now, so that an early failure still gets its proper status."""
        chunks = _in_even_chunks(pieces)
        await anext(chunks)
        return cls(headers, chunks)

    def last_words(self, failure: Response) -> bytes | None:
        """Ends the body with an error's response, if its format has a way to do that."""
        return None


async def _in_even_chunks(pieces: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """The first chunk is empty, and says that the next is ready."""
    unsent, has_begun = bytearray(), False
    async with contextlib.aclosing(pieces):
        async for piece in pieces:
            unsent += piece
            del piece  # A slow client should cost one copy of it.
            while len(unsent) > _READ_AHEAD:
                if not has_begun:
                    has_begun = True
                    yield b""
                yield bytes(unsent[:_READ_AHEAD])
                del unsent[:_READ_AHEAD]
    if not has_begun:
        yield b""
    yield bytes(unsent)


class Exchange:
    def __init__(self, request: Request, send: Send, headers: Mapping[str, str] = {}) -> None:
        self.request = request
        self.headers = dict(headers)  # These go on the response, unless it sets them itself.
        self.status: int | None = None  # None until the response has started.
        self._send = send
        self._streamed: Streamed | None = None

    async def respond(self, response: Response | Streamed) -> None:
        if isinstance(response, Response):
            if response.status_code >= 400:
                await scheduler.take_turn()  # A refusal may be one step, which never had to wait.
                await self._let_the_body_end()
            await self.start(response.status_code, response.headers)
            return await self.finish(bytes(response.body))
        self._streamed = response
        async with contextlib.aclosing(response.chunks):
            await self.start(200, response.headers)
            async for chunk in response.chunks:
                await self.write(chunk)
        return await self.finish()

    async def fail(self, response: Response) -> None:
        """If a response has started, it is ended in such a way that it never looks whole."""
        if not self.status:
            await self.respond(response)
        elif self._streamed and (ending := self._streamed.last_words(response)):
            await self.finish(ending)
        else:
            self._abort()

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        merged = {**self.headers, **headers}
        await self._start(status, [(k.encode(), v.encode()) for k, v in merged.items()])

    async def write(self, data: bytes) -> None:
        """Waits for as long as the client is too slow to take more."""
        await self._send_body_part({"body": data, "more_body": True})

    async def finish(self, data: bytes = b"", trailers: Sequence[tuple[bytes, bytes]] = ()) -> None:
        """Only a client that speaks HTTP/2 gets the trailers."""
        await self._send_body_part({"body": data, "trailers": list(trailers)})

    async def _let_the_body_end(self) -> None:
        """A client that is answered while it is sending may drop the connection, and the answer."""
        if "expect" not in self.request.headers:  # Such a client sends nothing until it is asked.
            with contextlib.suppress(TimeoutError, RuntimeError):  # The latter if it has ended.
                async with asyncio.timeout(_BODY_PATIENCE):
                    async for _ in self.request.stream():
                        pass

    async def _send_body_part(self, part: Mapping[str, object]) -> None:
        with budget.stalled_writes.watching(self._abort):
            await self._send({"type": "http.response.body", **part})

    def _abort(self) -> None:
        self.request.state.connection.abort()

    async def _start(self, status: int, headers: Headers) -> None:
        if status == 401:
            await budget.slow_a_flood_of_junk()
        self.status = status
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
