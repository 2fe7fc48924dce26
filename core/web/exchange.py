"""One request and the writing of its response."""

import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Mapping, Sequence

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from core.network.http1 import Headers


@dataclasses.dataclass
class Streamed:
    """A successful response whose body is sent as it is produced."""

    headers: Mapping[str, str]
    chunks: AsyncGenerator[bytes, None]


class Exchange:
    def __init__(self, request: Request, send: Send, headers: Mapping[str, str] = {}) -> None:
        self.request = request
        self.headers = dict(headers)  # These go on the response, unless it sets them itself.
        self.status: int | None = None  # None until the response has started.
        self._send = send

    async def respond(self, response: Response | Streamed) -> None:
        if isinstance(response, Response):
            await self.start(response.status_code, response.headers)
            return await self.finish(bytes(response.body))
        async with contextlib.aclosing(response.chunks):
            await self.start(200, response.headers)
            async for chunk in response.chunks:
                await self.write(chunk)
        return await self.finish()

    async def fail(self, response: Response) -> None:
        """If a response has started, this breaks the connection, so that it never looks whole."""
        if self.status:
            self.request.state.connection.abort()
        else:
            await self.respond(response)

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        merged = {**self.headers, **headers}
        await self._start(status, [(k.encode(), v.encode()) for k, v in merged.items()])

    async def write(self, data: bytes) -> None:
        """Waits for as long as the client is too slow to take more."""
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def finish(self, data: bytes = b"", trailers: Sequence[tuple[bytes, bytes]] = ()) -> None:
        """Only a client that speaks HTTP/2 gets the trailers."""
        await self._send({"type": "http.response.body", "body": data, "trailers": trailers})

    async def _start(self, status: int, headers: Headers) -> None:
        self.status = status
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
