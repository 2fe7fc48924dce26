"""Everything that the host can ask of a sandbox.

Streams are async generators. Close them (`contextlib.aclosing`): that is what cancels the call.
"""

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Mapping,
    Sequence,
)
from types import NoneType
from typing import Any, Literal, TypeVar

from msgspec.structs import asdict

from core.guest import model
from core.guest.agent.wire import Kind
from core.guest.connection import Pool, decode, protocol_error
from core.model.errors import GuestError, SpaceError, TooLarge

T = TypeVar("T")

PROTOCOLS = (1, 2)  # Every released version, because a snapshot keeps the agent that made it.
MAX_LISTING_BYTES = 256 * 1024 * 1024  # About a million files.
_LONG_LISTING = "the listing is over the limit of 256 MiB: ask for less at once"
_ITEMS_PER_STEP = 50
_MOST_FREE_SPANS = 2**20
_CLOCK_TOLERANCE, _CLIENTS_HEAD_START = 0.2, 0.5
_STREAMS: dict[Kind, Literal["stdout", "stderr", "terminal"]] = {
    Kind.STDOUT: "stdout",
    Kind.STDERR: "stderr",
    Kind.TERMINAL: "terminal",
}


_ReportFailure = Callable[[str, int | None, Sequence[str]], Awaitable[None]]  # A status, if known.


class Guest:
    def __init__(self, pool: Pool, sibling: "Guest | None" = None) -> None:
        """`sibling` is another client of the same agent."""
        self._pool, self.tally = pool, pool.tally
        self._collecting: asyncio.Lock = sibling._collecting if sibling else asyncio.Lock()
        self.report: Callable[[str], None] = lambda _: None  # Logs each command's start and end.
        self.report_failure: _ReportFailure | None = None
        self.report_oom_kills: Callable[[int], Awaitable[None]] | None = None

    # The sandbox as a whole

    async def protocol(self) -> int:
        return await self._ask("hello", int)

    async def hello(self) -> None:
        if (version := await self.protocol()) not in PROTOCOLS:
            raise GuestError(f"the agent speaks protocol {version}, which this release does not")

    async def configure(self, user: str, cwd: str | None, env: Mapping[str, str]) -> None:
        await self._ask("configure", NoneType, user=user, cwd=cwd, env=env)

    async def trust(self, certificate: str) -> None:
        await self._ask("trust", NoneType, certificate=certificate)

    async def environment(self) -> dict[str, str]:
        return await self._ask("environment", dict[str, str])

    async def has_enabled_units(self) -> bool:
        """Needs protocol 2."""
        return await self._ask("has_enabled_units", bool)

    async def reseed(self) -> None:
        await self._ask("reseed", NoneType, seed=os.urandom(64).hex())

    async def set_clock(self) -> None:
        for _ in range(3):  # A slow call leaves the clock behind, so try again.
            sent = time.monotonic()
            await self._ask("set_clock", NoneType, nanoseconds=time.time_ns())
            if time.monotonic() - sent < _CLOCK_TOLERANCE:
                return

    async def freeze(self, *, own_kernel: bool) -> None:
        await self._ask("freeze", NoneType, own_kernel=own_kernel)

    async def thaw(self, *, own_kernel: bool) -> None:
        await self._ask("thaw", NoneType, own_kernel=own_kernel)

    async def drop_connections(self) -> None:
        await self._ask("drop_connections", NoneType)

    async def mount_volumes(
        self, address: str, mounts: Sequence[tuple[int, str, bool]], timeout: float
    ) -> None:
        """Each mount is a port, a path and whether it is read-only. Needs protocol 2."""
        async with self._pool.call("mount_volumes", address=address, mounts=mounts) as call:
            await call.expect(Kind.DONE, None, timeout)

    async def end_lock_holders(self, ports: Sequence[int]) -> int:
        """Kills and counts the processes that have locks on those mounts. Needs protocol 2."""
        return await self._ask("end_lock_holders", model.Count, ports=ports)

    async def usage(self) -> model.Usage:
        return await self._ask("usage", model.Usage)

    async def collect_oom_kills(self) -> None:
        """Reports the kills for lack of memory that have not been reported. Needs protocol 2."""
        async with self._collecting:  # Whoever takes a kill has reported it before others return.
            if (count := await self._ask("take_oom_kills", model.Count)) and self.report_oom_kills:
                await self.report_oom_kills(count)

    async def cap_disk(self) -> None:
        """Keeps the guest's disk full until this call is cancelled. Needs protocol 2."""
        async with self._pool.call("cap_disk") as call:
            await call.expect(Kind.DONE, None, timeout=None)

    @contextlib.asynccontextmanager
    async def free_blocks(self) -> AsyncIterator[tuple[list[range], socket.socket]]:
        """Freezes the guest's disk, and yields its unused ranges and the socket. Needs protocol 2.

        It stays frozen during the block or, if the block fails, while a copy of the socket is open.
        """
        spans: list[range] = []
        async with self._pool.call("free_blocks") as call:
            while batch := await call.expect(Kind.EVENT, list[tuple[model.Size, model.Size]]):
                if len(spans) < _MOST_FREE_SPANS:
                    spans += (range(offset, offset + length) for offset, length in batch)
            yield spans, call.socket
            await call.send_body(one_chunk(b""))
            await call.expect(Kind.DONE, None)

    # Processes

    def start(self, command: model.Command) -> AsyncGenerator[model.ProcessEvent, None]:
        """Yields `Started`, any `Output`, then `Ended`. The command outlives the stream."""
        return self._follow("start", **asdict(command))

    async def output_of(self, command: model.Command) -> AsyncGenerator[bytes, None]:
        """The standard output of a command of the server's own, which the sandbox's log omits."""
        async with self._pool.call("start", **asdict(command)) as call:
            await call.expect(Kind.EVENT, model.Pid)
            while (frame := await call.receive(command.lifetime))[0] in _STREAMS:
                if frame[0] is Kind.STDOUT:
                    yield frame[1]

    async def rehearse(self, user: str) -> None:
        """Runs a command that does nothing, so that the first real one finds every cache warm."""
        async for _ in self.start(model.Command(["/bin/bash", "-l", "-c", "true"], user=user)):
            pass

    def attach(self, selector: model.Selector) -> AsyncGenerator[model.ProcessEvent, None]:
        return self._follow("attach", selector=selector)

    def processes(self) -> AsyncGenerator[list[model.RunningCommand], None]:
        return self._listing("processes", list[model.RunningCommand])

    async def signal(self, selector: model.Selector, number: int) -> None:
        await self._ask("signal", NoneType, selector=selector, number=number)

    async def send_input(
        self,
        selector: model.Selector,
        data: bytes | AsyncIterable[bytes],
        *,
        terminal: bool,
        offset: int | None = None,
    ) -> None:
        """Returns once the process has accepted the data, however long that takes.

        Bytes at an `offset` that the process has had are skipped, except under protocol 1.
        """
        place = {"offset": offset} if offset is not None and await self.protocol() > 1 else {}
        async with self._pool.call("input", selector=selector, terminal=terminal, **place) as call:
            await call.send_body(one_chunk(data) if isinstance(data, bytes) else data, timeout=None)
            await call.expect(Kind.DONE, None, timeout=None)

    async def close_input(self, selector: model.Selector) -> None:
        await self._ask("close_input", NoneType, selector=selector)

    async def resize(self, selector: model.Selector, size: model.TerminalSize) -> None:
        await self._ask("resize", NoneType, selector=selector, size=size)

    # Files

    async def stat(self, user: str | None, path: str) -> model.Entry:
        return await self._ask("stat", model.Entry, user=user, path=path)

    def list_directory(
        self, user: str | None, path: str, depth: int
    ) -> AsyncGenerator[list[model.Entry], None]:
        return self._listing("list", list[model.Entry], user=user, path=path, depth=depth)

    async def make_directory(self, user: str | None, path: str) -> model.Entry:
        return await self._ask("make_directory", model.Entry, user=user, path=path)

    async def move(self, user: str | None, source: str, destination: str) -> model.Entry:
        return await self._ask(
            "move", model.Entry, user=user, source=source, destination=destination
        )

    async def remove(self, user: str | None, path: str) -> None:
        await self._ask("remove", NoneType, user=user, path=path)

    async def read(
        self, user: str | None, path: str, part: slice = slice(None)
    ) -> tuple[int | None, AsyncGenerator[bytes, None]]:
        """Returns the file's size and the bytes of `part`, or None and all if it has no size."""
        stream = self._read(user, path, part)
        return await anext(stream), stream

    async def write(
        self, user: str | None, path: str, body: AsyncIterable[bytes], metadata: Mapping[str, str]
    ) -> str:
        """Returns the absolute path. If `body` raises, the file stays as it was."""
        async with self._pool.call("write", user=user, path=path, metadata=metadata) as call:
            await call.send_body(body)
            written: str = await call.expect(Kind.DONE, model.Path)
            return written

    # Watchers

    async def watch(self, watch: model.Watch) -> AsyncGenerator[list[model.Change], None]:
        """Yields batches of changes. The first is empty, and signals that the watch has begun."""
        async with self._pool.call("watch", **asdict(watch)) as call:
            yield await call.expect(Kind.EVENT, list[model.Change])
            while True:
                yield await call.expect(Kind.EVENT, list[model.Change], timeout=None)

    async def create_watcher(self, watch: model.Watch) -> str:
        return await self._ask("create_watcher", str, **asdict(watch))

    def poll_watcher(self, name: str) -> AsyncGenerator[list[model.Change], None]:
        return self._listing("poll_watcher", list[model.Change], name=name)

    async def remove_watcher(self, name: str) -> None:
        await self._ask("remove_watcher", NoneType, name=name)

    async def _ask(self, op: str, shape: type[T], /, **arguments: object) -> T:
        async with self._pool.call(op, **arguments) as call:
            answer: T = await call.expect(Kind.DONE, shape)
            return answer

    async def _listing(
        self, op: str, batch_shape: Any, **arguments: object
    ) -> AsyncGenerator[Any, None]:
        size = 0
        async with self._pool.call(op, **arguments) as call:
            while batch := await call.until_done(Kind.EVENT):
                if (size := size + len(batch)) > MAX_LISTING_BYTES:
                    self.report(f"A response was cut short, because {_LONG_LISTING}.")
                    raise TooLarge(_LONG_LISTING)
                items = decode(batch, batch_shape)
                for first in range(0, len(items), _ITEMS_PER_STEP):
                    await asyncio.sleep(0)
                    yield items[first : first + _ITEMS_PER_STEP]

    async def _follow(self, op: str, **arguments: Any) -> AsyncGenerator[model.ProcessEvent, None]:
        began, pid, argv = time.monotonic(), None, arguments.get("argv", ())
        try:
            async with self._pool.call(op, **arguments) as call:
                pid = await call.expect(Kind.EVENT, model.Pid)
                if op == "start":
                    self.report(f"Process {pid} started.")
                yield model.Started(pid)
                while (frame := await call.receive(timeout=None))[0] in _STREAMS:
                    yield model.Output(_STREAMS[frame[0]], frame[1])
                if frame[0] is not Kind.DONE:
                    raise protocol_error(f"{frame[0].name} among a process's output")
                ended = decode(frame[1], model.Ended)
        except (asyncio.CancelledError, GeneratorExit):
            # A client's clock starts first, so it gives up just before the agent ends the command.
            if pid and (limit := arguments.get("lifetime")) and _is_nearly(limit, began):
                message = f"Process {pid} had not ended when its timeout of {limit:g} s ran out."
                await self._report_failure(message, None, argv)
            raise
        if ended.out_of_memory:  # The cause goes into the log before its effect.
            with contextlib.suppress(SpaceError):  # The command's end matters more.
                await self.collect_oom_kills()
        message = f"Process {pid} ended with status {ended.status}."
        if ended.status:
            cause = " Its timeout had run out." if ended.timed_out else ""
            await self._report_failure(message + cause, ended.status, argv)
        else:
            self.report(message)
        yield ended

    async def _report_failure(self, message: str, status: int | None, argv: Sequence[str]) -> None:
        if self.report_failure:
            await self.report_failure(message, status, argv)
        else:
            self.report(message)

    async def _read(self, user: str | None, path: str, part: slice) -> AsyncGenerator[Any, None]:
        arguments = {"user": user, "path": path, "start": part.start, "stop": part.stop}
        async with self._pool.call("read", **arguments) as call:
            size = await call.expect(Kind.EVENT, model.Size | None)
            yield size
            promised, received = None if size is None else len(range(size)[part]), 0
            while (chunk := await call.until_done(Kind.DATA)) is not None:
                received += len(chunk)
                if promised is not None and received > promised:
                    break
                yield chunk
            if promised not in (None, received):
                raise protocol_error("a file's length differs from what was announced")


def _is_nearly(seconds: float, since: float) -> bool:
    return time.monotonic() - since > max(seconds - _CLIENTS_HEAD_START, seconds / 2)


async def one_chunk(data: bytes) -> AsyncIterator[bytes]:
    yield data
