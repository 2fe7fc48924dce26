"""One MCP server's process, which every client shares. If it ends, the next request restarts it."""

import asyncio
import collections
import contextlib
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TextIO, TypeVar

from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.types import CONNECTION_CLOSED, INTERNAL_ERROR

from .config import Problem, Server
from .installing import QUOTED, install

log = logging.getLogger(__name__)

T = TypeVar("T")

_START_SECONDS = 40


class Upstream:
    def __init__(self, server: Server) -> None:
        self.name, self._server = server.name, server
        self._last_lines: collections.deque[str] = collections.deque(maxlen=20)
        self._connection: asyncio.Task[Client] | None = None
        self._life: asyncio.Task[None] | None = None

    async def connect(self) -> Client:
        """Installs and starts the server if need be. That goes on even if the caller gives up."""
        if self._connection is None:
            self._connection = asyncio.create_task(self._connect())
        return await asyncio.shield(self._connection)

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """A request that the server's end cuts short is not repeated, since it may have acted."""
        try:
            client = await self.connect()
        except Problem as problem:
            raise MCPError(INTERNAL_ERROR, str(problem)) from None
        connection = self._connection
        try:
            return await request(client)
        except MCPError as error:
            if error.code != CONNECTION_CLOSED:
                raise
            if self._connection is connection:
                self._end()
            ended = f"{self.name} has ended, and the next request restarts it."
            raise MCPError(INTERNAL_ERROR, f"{ended} {self._last_words()}") from None

    async def _connect(self) -> Client:
        try:
            await install(self._server)
            started: asyncio.Future[Client] = asyncio.Future()
            self._life = asyncio.create_task(self._live(started))
            either: list[asyncio.Future[Any]] = [started, self._life]
            await asyncio.wait(either, timeout=_START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if not started.done():
                how = "ended as it started" if self._life.done() else "did not answer in time"
                raise Problem(f"{self.name} {how}. {self._last_words()}")
        except (Problem, OSError, ValueError) as problem:
            log.warning("%s", problem)
            self._end()
            raise Problem(str(problem)) from None
        return started.result()

    def _end(self) -> None:
        if self._life:
            self._life.cancel()
        self._connection = self._life = None

    async def _live(self, started: asyncio.Future[Client]) -> None:
        server = self._server
        program = StdioServerParameters(
            command=server.run[0],
            args=server.run[1:],
            env=os.environ | server.env,
            cwd=server.directory,
            encoding_error_handler="replace",
        )
        reading, writing = os.pipe()
        reader = threading.Thread(
            target=self._copy_to_log, args=[os.fdopen(reading, errors="replace")], daemon=True
        )
        reader.start()
        try:
            with os.fdopen(writing, "w") as errors:
                # Some servers stall on the probe with which a newer client would begin.
                async with Client(stdio_client(program, errors), mode="legacy") as client:
                    log.info("%s has started.", self.name)
                    started.set_result(client)
                    await asyncio.Future()
        except Exception as error:
            log.warning("%s failed: %r", self.name, error)
            if isinstance(error, OSError | ValueError):
                self._last_lines.append(str(error))
            await asyncio.to_thread(reader.join, 1)

    def _copy_to_log(self, errors: TextIO) -> None:
        with errors, contextlib.suppress(OSError):
            while line := errors.readline(QUOTED):
                self._last_lines.append(line := line.rstrip())
                log.info("%s: %s", self.name, line)

    def _last_words(self) -> str:
        said = "\n".join(list(self._last_lines))[-QUOTED:]
        return f"Its last output was:\n{said}" if said else "It printed nothing."
