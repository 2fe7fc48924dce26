"""Both ends of the links from API replicas to nodes, under mutual TLS from the cluster's own CA.

A node's certificate names its id, so a request never reaches a stranger at a reused address.
"""

import asyncio
import collections
import contextlib
import socket
import ssl
import time
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from core.admin.keys import derive
from core.model.errors import Elsewhere, SpaceError
from core.model.settings import Settings, required
from core.network import http1
from core.network.authority import Authority, load_identity
from core.network.http2 import Http2Call
from core.network.messages import values, without
from core.network.streams import SocketStream, TlsStream
from core.sandboxes.cluster.members import Member
from core.sandboxes.traffic import Traffic
from core.teams.keyring import Keyring, Purpose
from core.web import access
from e2b_compat.envd.plane import failure_response
from space.app import addressee

SCHEME = b"space-scheme"  # Whether the client used http or https.
GUESS = b"space-guess"  # The database is down, so the replica is asking each node in turn.

_TITLE = "SPACE cluster"
_DIAL_SECONDS = 10
_MOST_IDLE, _LONGEST_IDLE = 64, 300  # For each node, which keeps its end for longer.
# A node that has been cut off fails its streams in 20 s.
_LIVENESS = {socket.TCP_KEEPIDLE: 5, socket.TCP_KEEPINTVL: 3, socket.TCP_KEEPCNT: 5}


class Unreachable(Exception):
    """Nothing has been sent."""


class Identity:
    """A node's TLS, or with no id a replica's. Neither's certificate will do for the other.

    Each cluster key has its own CA. While there are two keys, every process trusts both.
    """

    context: ssl.SSLContext

    def __init__(self, settings: Settings, keyring: Keyring, node_id: str | None) -> None:
        """Call `follow` next, and then each second."""
        self._own = derive(required(settings, "cluster_key"), "links")
        self._keyring, self._node_id = keyring, node_id
        self._trusted: set[bytes] = set()

    async def follow(self) -> None:
        owners = self._keyring.owners(Purpose.LINKS)
        if (seeds := {self._keyring.current(Purpose.LINKS, n) for n in owners}) != self._trusted:
            self.context, self._trusted = await asyncio.to_thread(self._build, seeds), seeds

    def _build(self, trusted: set[bytes]) -> ssl.SSLContext:
        node_id = self._node_id
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if node_id else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
        for seed in trusted:
            context.load_verify_locations(cadata=Authority(seed, _TITLE).certificate)
        own = Authority(self._own, _TITLE).issue(node_id or "api", days=3650, client=not node_id)
        load_identity(context, own)
        if node_id:  # A listener keeps its first context, which hands connections to the latest.
            context.num_tickets, context.sni_callback = 0, self._hand_over
        return context

    def _hand_over(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self.context


class _Link(http1.Client):
    def __init__(self, tcp: SocketStream, tls: TlsStream) -> None:
        super().__init__(tls)
        self.tcp = tcp
        self.idle_since = 0.0


class Links:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._idle: dict[str, list[_Link]] = collections.defaultdict(list)
        self._busy: dict[_Link, str] = {}

    @contextlib.asynccontextmanager
    async def to(self, node: Member) -> AsyncIterator[http1.Client]:
        link = self._reuse(node.id) or await self._dial(node)
        self._busy[link] = node.id
        try:
            yield link
        finally:
            is_clean = self._busy.pop(link, None) and link.is_reusable
            if is_clean and len(self._idle[node.id]) < _MOST_IDLE:
                link.idle_since = time.monotonic()
                self._idle[node.id].append(link)
            else:
                link.tcp.abort()

    @contextlib.asynccontextmanager
    async def in_http2_to(self, node: Member) -> AsyncIterator[Http2Call]:
        self._busy[link := await self._dial(node)] = node.id
        try:
            yield Http2Call(link.stream, b"https")
        finally:
            self._busy.pop(link, None)
            link.tcp.abort()

    def cut(self, node_id: str) -> None:
        """Also ends the requests that wait on a node which takes bytes and never answers."""
        busy = [link for link, peer in self._busy.items() if peer == node_id]
        for link in (*busy, *self._idle.pop(node_id, ())):
            self._busy.pop(link, None)
            link.tcp.abort()

    def _reuse(self, node_id: str) -> _Link | None:
        idle = self._idle[node_id]
        while idle:
            link = idle.pop()
            if time.monotonic() - link.idle_since < _LONGEST_IDLE and not link.tcp.has_news():
                return link
            link.tcp.close()
        return None

    async def _dial(self, node: Member) -> _Link:
        loop = asyncio.get_running_loop()
        try:
            with contextlib.ExitStack() as on_failure:
                async with asyncio.timeout(_DIAL_SECONDS):
                    found = await loop.getaddrinfo(node.host, node.port, type=socket.SOCK_STREAM)
                    family, *_, address = found[0]
                    tcp = SocketStream(socket.socket(family))
                    on_failure.callback(tcp.close)
                    tcp.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                    for option, value in _LIVENESS.items():
                        tcp.socket.setsockopt(socket.IPPROTO_TCP, option, value)
                    await tcp.connect((str(address[0]), node.port))
                    link = _Link(tcp, await TlsStream.over(tcp, self._identity.context, node.id))
                on_failure.pop_all()
        except OSError as error:
            raise Unreachable(f"node {node.name} does not answer") from error
        return link


def as_the_client_sent_it(scope: Scope) -> Scope:
    scheme = dict(scope["headers"]).get(SCHEME, b"https").decode()
    return {**scope, "scheme": scheme, "headers": without(scope["headers"], SCHEME, GUESS)}


class ForwardedRequests:
    """A node's middleware. It reads the replica's headers, and loads the sandbox's record."""

    def __init__(self, app: ASGIApp, traffic: Traffic) -> None:
        self._app, self._traffic = app, traffic

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_guess, scope = values(scope["headers"], GUESS), as_the_client_sent_it(scope)
        _, sandbox_id = addressee(request := Request(scope))
        access.begin_as_a_stranger(request)
        try:
            if is_guess and not self._traffic.is_awake(sandbox_id or ""):
                raise Elsewhere("the sandbox is not running on this node")
            if sandbox_id:
                await self._traffic.look_up(sandbox_id)
        except SpaceError as error:
            await failure_response(request, sandbox_id, error)(scope, receive, send)
        else:
            await self._app(scope, receive, send)
