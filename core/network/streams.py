"""Byte streams on plain sockets, with TLS as a layer that can wrap any stream, even a TLS one.

Nothing is read until it is asked for, so back-pressure needs no code, and cancelling a `receive`
loses nothing. Every failure is an OSError.
"""

import abc
import asyncio
import contextlib
import errno
import os
import socket
import ssl
import struct
from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

CHUNK = 128 * 1024
_TLS_RECORD = 16 * 1024


class Stream(abc.ABC):
    _unread = b""

    @abc.abstractmethod
    async def receive(self) -> bytes:
        """Returns some bytes, starting with any that were put back, or empty bytes at the end."""

    @abc.abstractmethod
    async def send(self, data: bytes) -> None: ...

    @abc.abstractmethod
    async def send_eof(self) -> None: ...

    async def receive_exactly(self, count: int) -> bytes:
        """Reads part of a handshake. Unlike `receive`, this loses data if it is cancelled."""
        data = b""
        while len(data) < count:
            if not (more := await self.receive()):
                raise ConnectionError("the peer hung up")
            data += more
        self.unread(data[count:])
        return data[:count]

    def unread(self, data: bytes) -> None:
        """Puts bytes back, for the next `receive`."""
        self._unread = data + self._unread

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def take_unread(self) -> bytes:
        data, self._unread = self._unread, b""
        return data


class SocketStream(Stream):
    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = sock
        self.sent = self.received = 0
        self._sending, self._queued = asyncio.Lock(), 0  # The sends that wait for room.
        # The last wait for each direction that the loop watches. The key is True for writing.
        self._waits: dict[bool, asyncio.Future[None]] = {}

    async def connect(self, address: tuple[str, int]) -> None:
        try:
            self.socket.connect(address)
        except BlockingIOError:
            await self.ready(writing=True)
            if code := self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code)) from None

    async def receive(self) -> bytes:
        if self._unread:
            return self.take_unread()
        self.received += len(data := await self._recv(CHUNK))
        return data

    async def peek(self) -> bytes:
        """Returns the next byte without removing it, and leaves the socket free to hand over."""
        try:
            return await self._recv(1, socket.MSG_PEEK)
        finally:
            self._stop_watching(writing=False)

    async def send(self, data: bytes) -> None:
        try:
            taken = 0 if self._queued or not data else self.socket.send(data)
        except BlockingIOError:
            taken = 0
        if taken < len(data):
            await self._send_as_room_comes(memoryview(data)[taken:])
        self.sent += len(data)

    async def send_eof(self) -> None:
        self.socket.shutdown(socket.SHUT_WR)

    def has_news(self) -> bool:
        """Whether data, an end or an error is waiting."""
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    def close(self) -> None:
        for writing, wait in list(self._waits.items()):
            self._stop_watching(writing)
            if not wait.done():
                wait.set_result(None)  # The waiter wakes, and its next call on the socket fails.
        self.socket.close()

    def abort(self) -> None:
        """Closes with a reset, so that the peer sees a failure and the socket does not linger."""
        with contextlib.suppress(OSError):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    async def _send_as_room_comes(self, rest: memoryview) -> None:
        self._queued += 1
        try:
            async with self._sending:
                while rest:
                    await self.ready(writing=True)
                    with contextlib.suppress(BlockingIOError):
                        rest = rest[self.socket.send(rest) :]
        finally:
            self._queued -= 1

    async def _recv(self, size: int, flags: int = 0) -> bytes:
        while True:
            await self.ready(writing=False)  # Always, or a busy peer could hold the event loop.
            try:
                return self.socket.recv(size, flags)
            except BlockingIOError:
                continue

    def ready(self, *, writing: bool) -> asyncio.Future[None]:
        """The loop goes on watching afterwards, since starting to costs more than a read does."""
        if (descriptor := self.socket.fileno()) < 0:
            raise OSError(errno.EBADF, "the connection has been closed")
        loop = asyncio.get_running_loop()
        watch = loop.add_writer if writing else loop.add_reader
        try:
            watch(descriptor, self._wake, writing)
        except RuntimeError:  # At a socket's error, uvloop wakes everyone and closes its watcher.
            loop.remove_reader(descriptor)
            watch(descriptor, self._wake, writing)
        wait = self._waits[writing] = loop.create_future()
        return wait

    def _wake(self, writing: bool) -> None:
        if (wait := self._waits[writing]).done():  # Its task is busy, or waits for its team's turn.
            self._stop_watching(writing)
        else:
            wait.set_result(None)

    def _stop_watching(self, writing: bool) -> None:
        if wait := self._waits.pop(writing, None):
            loop = wait.get_loop()
            (loop.remove_writer if writing else loop.remove_reader)(self.socket.fileno())


class TlsStream(Stream):
    _has_ended = False

    def __init__(self, inner: Stream, context: ssl.SSLContext, server_name: str | None) -> None:
        self._inner = inner
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        is_server = context.protocol == ssl.PROTOCOL_TLS_SERVER
        self._tls = context.wrap_bio(self._incoming, self._outgoing, is_server, server_name)

    @classmethod
    async def over(cls, inner: Stream, context: ssl.SSLContext, name: str | None) -> "TlsStream":
        """Performs the handshake, as a client of `name` unless `context` is a server's."""
        stream = cls(inner, context, name)
        await stream._drive(stream._tls.do_handshake)
        await stream._flush()
        return stream

    @property
    def protocol(self) -> str | None:
        return self._tls.selected_alpn_protocol()

    async def receive(self) -> bytes:
        if self._unread:
            return self.take_unread()
        if not (self._incoming.pending or self._has_ended):
            await self._fill()  # This saves raising an error, which is slow.
        records: list[bytes] = []
        try:
            records.append(await self._drive(self._tls.read, _TLS_RECORD))
            while self._incoming.pending and records[-1]:
                records.append(self._tls.read(_TLS_RECORD))
        except ssl.SSLWantReadError:  # The last record is not whole yet.
            pass
        except (ssl.SSLZeroReturnError, ssl.SSLEOFError):  # HTTP's framing detects truncation.
            records.append(b"")
        self._has_ended = not records[-1]
        return b"".join(records)

    async def send(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
            await self._flush()

    async def send_eof(self) -> None:
        with contextlib.suppress(ssl.SSLError):
            self._tls.unwrap()
        await self._flush()

    async def _drive(self, operation: Callable[..., T], *arguments: object) -> T:
        while True:
            try:
                return operation(*arguments)
            except ssl.SSLWantReadError:
                await self._fill()

    async def _fill(self) -> None:
        await self._flush()
        if data := await self._inner.receive():
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    async def _flush(self) -> None:
        if self._outgoing.pending:
            await self._inner.send(self._outgoing.read())


async def readable(sock: socket.socket) -> None:
    loop, descriptor = asyncio.get_running_loop(), sock.fileno()
    ready = loop.create_future()

    def wake() -> None:
        loop.remove_reader(descriptor)
        if not ready.done():
            ready.set_result(None)

    loop.add_reader(descriptor, wake)
    try:
        await ready
    finally:
        loop.remove_reader(descriptor)


async def copy(source: Stream, target: Stream, edit: Callable[[bytes], bytes] = bytes) -> None:
    """Copies through `edit`, which gets empty bytes at the end to release what it held back."""
    while data := await source.receive():
        await target.send(edit(data))
    await target.send(edit(b""))
    await target.send_eof()


async def together(
    *work: Coroutine[Any, Any, object], until: str = asyncio.FIRST_EXCEPTION
) -> None:
    """Runs `work` concurrently. Unfinished tasks are cancelled, and the first failure is raised."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=until)
    finally:
        await cancel_all(tasks)
    for task in done:
        task.result()


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
