"""Binds a port, serves an application on it, and stops on a signal."""

import asyncio
import contextlib
import logging
import resource
import signal
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from core.model.errors import HostError
from core.model.settings import Address, Settings
from core.teams import budget
from space import tls
from space.protocol import BoundedHttp

log = logging.getLogger(__name__)

_IDLE_CONNECTION_SECONDS = 620  # Longer than the SDKs keep theirs, or a request could race a close.
_BACKLOG = 2048
_LAST_RESORT_SECONDS = 5
_MOST_UNSENT = 256 * 1024


class Signals:
    """Once this is made, SIGINT and SIGTERM do nothing but wake `next`."""

    def __init__(self) -> None:
        self._heard: asyncio.Queue[int] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def hear(number: int, _: object) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(self._heard.put_nowait, number)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, hear)

    async def next(self) -> None:
        await self._heard.get()


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextlib.contextmanager
def bind(address: Address, flag: str = "--listen") -> Iterator[socket.socket]:
    """Takes the port before the slow steps, and refuses connections until they are done."""
    with socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A client that vanishes without closing must not block a command's output for ever.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 120)
        # Otherwise the kernel would hold megabytes for each client that does not read.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MOST_UNSENT)
        try:
            listener.bind(address)
        except OSError as error:
            raise HostError(f"Cannot listen on {address}: {error}. Change {flag}.") from None
        yield listener


def client_url(settings: Settings, bound: tuple[str, int]) -> str:
    host, port = bound
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    has_tls = settings.tls_cert or settings.tls == "local"
    scheme = "https" if has_tls and not settings.listen.is_loopback else "http"
    return settings.public_url or f"{scheme}://{Address(host, port)}"


def accepted(listener: socket.socket) -> AsyncIterator[socket.socket]:
    """Listens from now on. The port closes when the task that reads the result is cancelled."""

    async def accept() -> AsyncIterator[socket.socket]:
        with listener:
            while True:
                try:
                    sock, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError as error:
                    log.warning("Cannot accept a connection: %s", error)
                    await asyncio.sleep(1)
                else:
                    yield sock

    listener.setblocking(False)
    listener.listen(_BACKLOG)
    return accept()


@contextlib.asynccontextmanager
async def serving(
    app: ASGIApp,
    connections: AsyncIterator[socket.socket],
    greet: tls.Greet = tls.greet_plainly,
    grace: int = 2,
    stop_signals: Signals | None = None,
) -> AsyncIterator[None]:
    """After the block, open requests get `grace` seconds, or until the next signal."""

    async def until_cut_off(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except asyncio.CancelledError:
            if not server.should_exit:
                raise
            scope["state"]["connection"].abort()  # uvicorn would log it as a crash.

    config = uvicorn.Config(
        until_cut_off,
        http=BoundedHttp,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # Signed URLs are credentials.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_CONNECTION_SECONDS,
        timeout_graceful_shutdown=grace + _LAST_RESORT_SECONDS,
    )
    server = _Server(config)

    async def hurry() -> None:
        """Streams never end by themselves, and uvicorn would log their end as an error."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(grace):
                await (stop_signals.next() if stop_signals else asyncio.Event().wait())
        server.force_exit = True
        for task in server.server_state.tasks:
            task.cancel()
        for connection in list(server.server_state.connections):
            connection.transport.abort()

    async def welcome(sock: socket.socket) -> None:
        greeting = asyncio.current_task()
        assert greeting
        try:  # A client may stop at any point of its handshake, so that counts as idle too.
            with (
                contextlib.suppress(OSError),
                contextlib.closing(budget.Occupancy(greeting.cancel, sock.getpeername()[0])),
            ):
                await greet(sock, lambda: BoundedHttp(config, server.server_state, {}))
        except Exception:  # It must not close the port.
            log.exception("Taking a connection failed.")

    async def welcome_all() -> None:
        async with asyncio.TaskGroup() as greetings:
            async for sock in connections:
                greetings.create_task(welcome(sock))

    running, welcoming = asyncio.create_task(server.serve([])), asyncio.create_task(welcome_all())
    try:
        yield
    finally:
        welcoming.cancel()
        server.should_exit = True
        hurrying = asyncio.create_task(hurry())
        await running
        hurrying.cancel()
