"""Connects to the services that listen inside a sandbox."""

import asyncio
import contextlib
import json
import socket
from collections.abc import AsyncIterator

from core.guest.agent import wire
from core.guest.tally import Held, Tally
from core.model.errors import Exhausted, PortClosed, Refusal, SandboxGone
from core.network import link
from core.network.namespace import NetworkNamespace
from core.network.streams import SocketStream

MAX_CONNECTIONS = 1024
_DIAL_SECONDS = 30


class Ports:
    def __init__(self, network: NetworkNamespace, tally: Tally) -> None:
        self._network, self._tally = network, tally
        self._open: set[SocketStream] = set()
        self._closed: Refusal | None = None

    @property
    def is_idle(self) -> bool:
        return not self._tally.own[Held.CONNECTIONS]

    @contextlib.asynccontextmanager
    async def connect(self, port: int, *, loopback: bool) -> AsyncIterator[SocketStream]:
        """With `loopback`, the agent relays to a service that listens only on the loopback."""
        if port == wire.PORT or not 0 < port < 65536:
            raise PortClosed(port)
        if not self._tally.add(Held.CONNECTIONS, 1, MAX_CONNECTIONS):
            raise Exhausted(f"this sandbox's ports already have {MAX_CONNECTIONS} connections")
        try:
            with contextlib.ExitStack() as owner:
                yield await self._dial(owner, port, loopback)
        except OSError:
            if self._closed:
                raise self._closed() from None
            raise
        finally:
            self._tally.remove(Held.CONNECTIONS, 1)

    def close(self, refusal: Refusal = SandboxGone) -> None:
        self._closed = self._closed or refusal
        for stream in self._open:
            stream.abort()

    def reopen(self) -> None:
        self._closed = None

    async def _dial(self, owner: contextlib.ExitStack, port: int, loopback: bool) -> SocketStream:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_DIAL_SECONDS):
                with contextlib.suppress(ConnectionRefusedError):
                    return await self._direct(owner, port)
                if loopback and await _tunnel(agent := await self._direct(owner, wire.PORT), port):
                    return agent
        raise self._closed() if self._closed else PortClosed(port)

    async def _direct(self, owner: contextlib.ExitStack, port: int) -> SocketStream:
        if self._closed:
            raise self._closed()
        stream = SocketStream(self._network.tcp_socket())
        for buffer in (socket.SO_SNDBUF, socket.SO_RCVBUF):  # Or each would grow to megabytes.
            stream.socket.setsockopt(socket.SOL_SOCKET, buffer, wire.CHUNK)
        self._open.add(stream)
        owner.callback(self._open.remove, stream)
        owner.callback(stream.abort)
        await stream.connect((link.GUEST_ADDRESS, port))
        return stream


async def _tunnel(agent: SocketStream, port: int) -> bool:
    """Asks the agent for a tunnel. If it agrees, the connection now leads to the service."""
    await agent.send(
        wire.frame(wire.Kind.CALL, json.dumps({"op": "tunnel", "port": port}).encode())
    )
    joined = wire.frame(wire.Kind.EVENT)
    return await agent.receive_exactly(len(joined)) == joined
