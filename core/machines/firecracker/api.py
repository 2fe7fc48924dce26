"""Firecracker's HTTP API, on its Unix socket."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator

import h11

from core.model.errors import DiskFull, HostError

_MAX_REPLY = 64 * 1024


class Refused(HostError):
    pass


class Api:
    def __init__(self, socket_path: str, timeout: float) -> None:
        self._socket_path = socket_path
        self._timeout = timeout

    def within(self, timeout: float) -> "Api":
        return Api(self._socket_path, timeout)

    async def probe(self) -> None:
        async with self._connected():
            pass

    async def put(self, path: str, **body: object) -> None:
        await self._request("PUT", path, body)

    async def patch(self, path: str, **body: object) -> None:
        await self._request("PATCH", path, body)

    async def _request(self, method: str, path: str, body: object) -> None:
        content = json.dumps(body).encode()
        headers = [("Host", "vmm"), ("Content-Length", str(len(content)))]
        http = h11.Connection(h11.CLIENT)
        request = h11.Request(method=method, target=path, headers=headers)
        try:
            async with asyncio.timeout(self._timeout), self._connected() as (reader, writer):
                writer.write(http.send(request) + http.send(h11.Data(content)))
                status, reply = await _read_reply(http, reader)
        except (OSError, h11.ProtocolError) as error:
            raise HostError(f"Firecracker did not answer {method} {path}: {error!r}") from None
        if status >= 300 and b"No space left on device" in reply:
            raise DiskFull("the host's disk is full")
        if status >= 300:
            raise Refused(f"Firecracker refused {method} {path}: {reply[:1000]!r}")

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        reader, writer = await asyncio.open_unix_connection(self._socket_path)
        with contextlib.closing(writer):
            yield reader, writer


async def _read_reply(http: h11.Connection, reader: asyncio.StreamReader) -> tuple[int, bytes]:
    status, content = 500, b""
    while len(content) < _MAX_REPLY:
        match event := http.next_event():
            case h11.NEED_DATA:
                http.receive_data(await reader.read(_MAX_REPLY))
            case h11.Response():
                status = event.status_code
            case h11.Data():
                content += event.data
            case _:
                break
    return status, content
