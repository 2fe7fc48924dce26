"""The host's end of the connections to one agent."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any, cast

import msgspec

from core.guest.agent import wire
from core.guest.agent.wire import Fault, Kind
from core.guest.frames import FrameReader
from core.guest.tally import Held, Tally
from core.model import errors

MAX_CALLS = 512
TIMEOUT = 120.0  # Seconds to wait for an agent that should answer promptly.
IDLE_KEPT = 4  # Each has a thread in the agent.
_FRAMES_PER_YIELD = 16
_MESSAGE_LIMIT = 8192

_ERRORS: dict[Fault, type[errors.SpaceError]] = {
    Fault.INVALID: errors.InvalidRequest,
    Fault.UNKNOWN_USER: errors.Unauthorized,
    Fault.NOT_FOUND: errors.NotFound,
    Fault.EXISTS: errors.AlreadyExists,
    Fault.DISK_FULL: errors.DiskFull,
    Fault.EXHAUSTED: errors.Exhausted,
    Fault.FAILED: errors.GuestError,
}


class _Failure(msgspec.Struct):
    fault: Fault
    message: str


def protocol_error(detail: object) -> errors.GuestUnreachable:
    return errors.GuestUnreachable(f"the sandbox's agent broke the protocol: {detail!s:.200}")


def decode(payload: bytes, shape: Any) -> Any:
    try:
        return msgspec.json.decode(payload, type=shape)
    except (ValueError, RecursionError) as error:
        raise protocol_error(error) from None


class Connection(asyncio.Protocol):
    """Carries one call at a time. Reads from the socket only as fast as `receive` is called."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.call_finished = True
        self._frames = FrameReader()
        self._received = 0
        self._changed = asyncio.Event()
        self._can_write = True
        self._error: errors.SpaceError | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.call_finished:
            self.abort(protocol_error("it spoke out of turn"))
            return
        self._frames.feed(data)
        if len(self._frames) > wire.CHUNK:
            self._transport.pause_reading()
        self._changed.set()

    def pause_writing(self) -> None:
        self._can_write = False

    def resume_writing(self) -> None:
        self._can_write = True
        self._changed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._error = self._error or errors.GuestUnreachable("the connection to the sandbox broke")
        self._changed.set()

    @property
    def reusable(self) -> bool:
        return self.call_finished and not self._error and not len(self._frames)

    @property
    def socket(self) -> socket.socket:
        if self._transport.is_closing():
            raise self._error or errors.GuestUnreachable("the connection to the sandbox broke")
        return cast(socket.socket, self._transport.get_extra_info("socket"))

    def abort(self, error: errors.SpaceError | None = None) -> None:
        self._error = self._error or error
        self._transport.abort()
        self._changed.set()

    def begin(self, call: bytes) -> None:
        self.call_finished = False
        self._write(Kind.CALL, call)

    async def send_body(self, body: AsyncIterable[bytes], timeout: float | None = TIMEOUT) -> None:
        """Sends a call's body. It stops early if the agent answers, which means a failure."""
        async for chunk in body:
            view = memoryview(chunk)
            for offset in range(0, len(view), wire.CHUNK):
                if len(self._frames):
                    return
                self._write(Kind.DATA, view[offset : offset + wire.CHUNK])
                if not self._can_write:
                    async with _within(timeout):
                        while not (self._can_write or len(self._frames)):
                            await self._change()
        self._write(Kind.END, b"")

    async def receive(self, timeout: float | None) -> tuple[Kind, bytes]:
        """Returns the next frame, or raises a FAIL frame as the matching `SpaceError`."""
        self._received += 1
        if self._received % _FRAMES_PER_YIELD == 0:
            await asyncio.sleep(0)  # A flood of tiny frames must not hold the event loop.
        if (frame := self._next_frame()) is None:
            async with _within(timeout):
                while (frame := self._next_frame()) is None:
                    if not self._transport.is_closing():
                        self._transport.resume_reading()
                    await self._change()
        kind, payload = frame
        self.call_finished = kind in (Kind.DONE, Kind.FAIL)
        if kind is Kind.FAIL:
            failure: _Failure = decode(payload, _Failure)
            raise _ERRORS[failure.fault](failure.message[:_MESSAGE_LIMIT])
        return frame

    async def expect(self, kind: Kind, shape: Any, timeout: float | None = TIMEOUT) -> Any:
        found, payload = await self.receive(timeout)
        if found is not kind:
            raise protocol_error(f"{found.name} in place of {kind.name}")
        return decode(payload, shape)

    async def until_done(self, kind: Kind, timeout: float | None = TIMEOUT) -> bytes | None:
        """Returns the next frame's payload, which must be of `kind`, or None at the call's end."""
        found, payload = await self.receive(timeout)
        if found not in (kind, Kind.DONE):
            raise protocol_error(f"{found.name} in place of {kind.name}")
        return payload if found is kind else None

    def _next_frame(self) -> tuple[Kind, bytes] | None:
        try:
            return self._frames.next()
        except ValueError as error:
            raise protocol_error(error) from None

    def _write(self, kind: Kind, payload: bytes | memoryview) -> None:
        if self._transport.is_closing():
            raise self._error or errors.GuestUnreachable("the connection to the sandbox broke")
        self._transport.writelines((wire.HEADER.pack(kind, len(payload)), payload))

    async def _change(self) -> None:
        if self._error:
            raise self._error
        self._changed.clear()
        await self._changed.wait()


class Pool:
    def __init__(
        self,
        open_socket: Callable[[], socket.socket],
        address: tuple[str, int],
        tally: Tally | None = None,
    ) -> None:
        self.tally, self.idle_kept = tally or Tally(), IDLE_KEPT
        self._open_socket = open_socket
        self._address = address
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        self._closed: errors.Refusal | None = None

    @property
    def is_idle(self) -> bool:
        return not self.tally.own[Held.CALLS]

    @contextlib.asynccontextmanager
    async def call(self, op: str, **arguments: object) -> AsyncIterator[Connection]:
        """Begins a call. Leaving the block before the call is finished cancels it."""
        call = msgspec.json.encode({"op": op, **arguments})
        if len(call) > wire.MAX_PAYLOAD:
            raise errors.TooLarge(f"the request is over the limit of {wire.MAX_PAYLOAD} bytes")
        # Signals get extra slots, because killing commands is how the owner frees the others.
        if not self.tally.add(Held.CALLS, 1, MAX_CALLS + (16 if op == "signal" else 0)):
            raise errors.Exhausted(f"this sandbox already has {MAX_CALLS} calls and streams open")
        connection = None
        try:
            connection = self._reuse() or await self._dial()
            self._busy.add(connection)
            self._check_open()
            connection.begin(call)
            yield connection
        finally:
            self.tally.remove(Held.CALLS, 1)
            if connection:
                self._release(connection)

    def close(self, refusal: errors.Refusal = errors.SandboxGone) -> None:
        """Ends every call, and refuses new ones until `reopen`."""
        self._closed = self._closed or refusal
        while self._idle:
            self._idle.pop().abort()
        for connection in self._busy:
            connection.abort(self._closed())

    def reopen(self) -> None:
        self._closed = None

    def _check_open(self) -> None:
        if self._closed:
            raise self._closed()

    def _reuse(self) -> Connection | None:
        while self._idle:
            if (connection := self._idle.pop()).reusable:
                return connection
        return None

    def _release(self, connection: Connection) -> None:
        self._busy.remove(connection)
        if connection.reusable and len(self._idle) < self.idle_kept and not self._closed:
            self._idle.append(connection)
        else:
            connection.abort()

    async def _dial(self) -> Connection:
        self._check_open()
        loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as on_failure:
            sock = on_failure.enter_context(self._open_socket())
            # Close with a reset, since a lingering socket would keep the namespace alive.
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):
                sock.setsockopt(socket.SOL_SOCKET, buffer, wire.CHUNK)
            try:
                async with _within(30):
                    await loop.sock_connect(sock, self._address)
            except OSError as error:
                self._check_open()
                raise errors.GuestUnreachable(f"cannot reach the sandbox: {error}") from None
            on_failure.pop_all()
        return (await loop.create_connection(Connection, sock=sock))[1]


@contextlib.asynccontextmanager
async def _within(seconds: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise errors.GuestUnreachable("the sandbox stopped answering") from None
