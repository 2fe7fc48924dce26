"""One sandbox as the gateway sees it: its policy, its open flows and its limits."""

import asyncio
import contextlib
import dataclasses
import ipaddress
import logging
import resource
import socket
import ssl
import time
import traceback
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any

from core.attachments.egress import control
from core.attachments.egress.gateway.outbox import Outbox, SandboxQueue
from core.attachments.egress.judge import Judge, Verdict
from core.attachments.egress.policy import OperatorRules, Policy
from core.host import rpc, scheduler
from core.host.shares import Share, Threads, TokenBucket
from core.model import clock
from core.model.errors import Exhausted
from core.model.hostnames import Address, host_name
from core.network.addresses import is_own, of_name
from core.network.authority import server_context
from core.network.streams import SocketStream, cancel_all, readable
from core.secrets.model import Filled

log = logging.getLogger(__name__)

LOOKUPS_PER_SECOND, LOOKUP_BURST, LOOKUPS_AT_ONCE = 100, 1000, 16
CERTIFICATES_PER_SECOND, CERTIFICATE_BURST = 10, 300
RECORDS_PER_SECOND, RECORD_BURST = 200, 10_000
MAX_FLOWS = 40_000  # Of all sandboxes together, if there are descriptors for as many.
MAX_WAITING = 512 * 2**20
_RESOLVER_THREADS = 64
_REMEMBER_LOOKUP = 5.0
_REMEMBERED = 1024
_TOO_MANY_RECORDS = f"over the limit of {RECORDS_PER_SECOND} records a second"
_RENEW_CERTIFICATE = 86400.0


class Refused(Exception):
    """The gateway refuses a connection or request. The message names the rule, for the guest."""

    status, verdict = 403, "refused"


class Failed(Refused):
    """The connection or request was allowed, but it failed."""

    status, verdict = 502, "failed"


@dataclasses.dataclass
class Flow:
    """What is known about one connection so far, for the audit log."""

    kind: str
    address: Address | None = None
    port: int | None = None
    name: str | None = None


class Services:
    """The settings, TLS contexts and link to the server that all sandboxes share."""

    def __init__(self, operator: OperatorRules, server: rpc.Peer, outbox: Outbox) -> None:
        self.operator, self.server, self.outbox = operator, server, outbox
        # A flow has two descriptors. A fifth of them is left for the sandboxes' own sockets.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        most = min(MAX_FLOWS, 2 * descriptors // 5)
        self.flows = Share(most, "limit of the team's share of the host's connections")
        self.waiting_bytes = Share(MAX_WAITING, "limit of the team's share of unread HTTP/2 data")
        self.resolver = Threads(_RESOLVER_THREADS, "resolver")
        # Create these before the gateway drops its privileges, while it can read the trust store.
        self.client_contexts: dict[tuple[str, ...], ssl.SSLContext] = {}
        for protocols in (("http/1.1",), ("h2", "http/1.1")):
            self.client_contexts[protocols] = ssl.create_default_context()
            self.client_contexts[protocols].set_alpn_protocols(protocols)
        self.proxy_context = ssl.create_default_context()
        self._server_contexts: dict[tuple[str, str], tuple[float, ssl.SSLContext]] = {}

    async def server_context(
        self, name: str, protocol: str, rate_limit: TokenBucket
    ) -> ssl.SSLContext:
        made, context = self._server_contexts.get((name, protocol), (0.0, None))
        if context is None or time.time() - made > _RENEW_CERTIFICATE:
            if not rate_limit.take():
                raise Failed(f"limit of {CERTIFICATES_PER_SECOND} new certificates a second")
            request = control.Issue(name, scheduler.team())
            context = server_context(await self.server.call(request, bytes))
            context.set_alpn_protocols([protocol])
            _remember(self._server_contexts, (name, protocol), (time.time(), context))
        return context


class Tenant:
    def __init__(self, sandbox_id: str, team_id: str, policy: Policy, services: Services) -> None:
        self.id = sandbox_id
        self.queue = SandboxQueue(sandbox_id, team_id)
        self.services = services
        self.judge = Judge(policy, services.operator)
        self.names: dict[Address, str] = {}  # The name that last resolved to each address.
        self.certificates = TokenBucket(CERTIFICATES_PER_SECOND, CERTIFICATE_BURST)
        self.streams: set[SocketStream] = set()  # The guest's end of each open TCP connection.
        self.sent = self.received = 0  # Bytes of datagrams, and of connections that have closed.
        self._reported = 0, 0
        self._sockets = contextlib.ExitStack()
        self._tasks: set[asyncio.Task[None]] = set()  # One for each open flow.
        self._listeners: list[asyncio.Task[None]] = []
        self._conditions: dict[asyncio.Task[Any], Callable[[], bool]] = {}
        self.lookups = TokenBucket(LOOKUPS_PER_SECOND, LOOKUP_BURST)
        self._resolving = asyncio.Semaphore(LOOKUPS_AT_ONCE)
        self._resolved: dict[str, tuple[float, list[Address]]] = {}
        self._filled: dict[tuple[str, ...], tuple[float, Filled]] = {}
        self._records = TokenBucket(RECORDS_PER_SECOND, RECORD_BURST)

    def listen(self, sock: socket.socket, on_readable: Callable[[], float | None]) -> None:
        """Takes ownership of one of the sandbox's sockets, and watches it until `close`.

        `on_readable` may return the seconds for which to leave the socket alone.
        """

        async def listen() -> None:
            scheduler.act_for(self.queue.team_id)  # The flows that it spawns inherit this.
            while True:
                await readable(sock)
                if rest := on_readable():
                    await asyncio.sleep(rest)

        self._sockets.enter_context(sock).setblocking(False)
        self._listeners.append(listener := asyncio.create_task(listen()))
        listener.add_done_callback(self._finished)

    def spawn(self, flow: Flow, work: Coroutine[Any, Any, None]) -> asyncio.Task[None] | None:
        """Runs `work` in a task, or returns None if the sandbox or its team is at its limit."""
        try:
            if len(self._tasks) >= (limit := self.services.operator.max_connections):
                raise Exhausted(f"limit of {limit} connections")
            holding = self.services.flows.take()
        except Exhausted as limit_reached:
            work.close()
            self.record(flow, "refused", str(limit_reached))
            return None
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(lambda _: holding.release())
        task.add_done_callback(self._finished)
        return task

    @contextlib.contextmanager
    def only_while(self, flow: Flow, condition: Callable[[], bool]) -> Iterator[None]:
        """Cancels the calling task if a policy update makes `condition` false."""
        task = asyncio.current_task()
        assert task
        self._conditions[task] = condition
        try:
            yield
        finally:
            if self._conditions.pop(task, None) is None:
                self.record(flow, "refused", "the policy was changed")

    async def update(self, policy: Policy) -> None:
        self.judge, self._filled = Judge(policy, self.services.operator), {}
        forbidden = [task for task, condition in self._conditions.items() if not condition()]
        for task in forbidden:
            del self._conditions[task]
        await cancel_all(forbidden)

    async def close(self) -> None:
        await cancel_all(self._listeners)
        self._sockets.close()
        await cancel_all(self._tasks)

    def count_closed(self, guest: SocketStream) -> None:
        self.streams.remove(guest)
        self.sent, self.received = self.sent + guest.received, self.received + guest.sent

    def take_byte_counts(self) -> tuple[int, int]:
        """Returns the bytes that the sandbox has sent and received since the last call."""
        sent = self.sent + sum(guest.received for guest in self.streams)
        received = self.received + sum(guest.sent for guest in self.streams)
        before, self._reported = self._reported, (sent, received)
        return sent - before[0], received - before[1]

    def decide(self, name: str | None, address: Address) -> Verdict:
        return self.judge.connection(name, address, is_own=is_own(address))

    def within_bounds(self, name: str | None, address: Address) -> Verdict:
        return self.judge.within_bounds(name, address, is_own=is_own(address))

    def must_use_http_proxy(self, name: str | None, address: Address) -> bool:
        return bool(self.services.operator.http_proxy) and not self.judge.is_mirror(name, address)

    async def addresses_of(self, host: str) -> list[Address]:
        """Resolves a proxy's host, which may be a name or an address."""
        with contextlib.suppress(ValueError):
            return [ipaddress.ip_address(host)]
        name = host_name(host)
        return await self.resolve(name) if name else []

    @contextlib.asynccontextmanager
    async def looking_up(self) -> AsyncIterator[None]:
        if not self.lookups.take():
            raise Failed(f"limit of {LOOKUPS_PER_SECOND} lookups a second")
        async with self._resolving:
            yield

    async def resolve(self, name: str) -> list[Address]:
        """Returns the name's addresses, IPv4 first, or an empty list if the name does not exist."""
        asked, addresses = self._resolved.get(name, (-_REMEMBER_LOOKUP, []))
        if time.monotonic() - asked >= _REMEMBER_LOOKUP:
            async with self.looking_up():
                addresses = await self.services.resolver.run(lambda: _addresses_of(name))
            _remember(self._resolved, name, (time.monotonic(), addresses))
            for address in addresses:
                _remember(self.names, address, name)
        return addresses

    async def fill(self, host: str, headers: list[str]) -> Filled:
        """Asks the server to fill in the secrets in these headers of the rule for `host`."""
        # `update` replaces the cache. Keep this one, so that a stale answer stays out of the new.
        cache, key, now = self._filled, (host, *headers), time.monotonic()
        if key in cache and now < cache[key][0]:
            return cache[key][1]
        try:
            request = control.Fill(self.id, host, headers)
            filled: Filled = await self.services.server.call(request, Filled)
        except rpc.Declined as reason:
            raise Failed(str(reason)) from None
        for expired in [each for each, (end, _) in cache.items() if end <= now]:
            del cache[expired]
        cache[key] = now + filled.lease, filled
        return filled

    def record(self, flow: Flow, verdict: str, rule: str, **details: Any) -> None:
        if not self._records.take():
            self.services.outbox.count_dropped(self.queue, verdict, _TOO_MANY_RECORDS)
            return
        address = str(flow.address) if flow.address else None
        basics = (clock.now(), self.id, flow.kind, verdict, rule[:500], flow.name, address)
        self.services.outbox.put(self.queue, control.Decision(*basics, flow.port, **details))

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            # Leave out the exception's message, which could quote a header.
            place = "".join(traceback.format_tb(error.__traceback__))
            log.error(
                "Traceback in the gateway, for %s: %s%s", self.id, place, type(error).__name__
            )


def _addresses_of(name: str) -> list[Address]:
    try:
        return of_name(name)
    except socket.gaierror as error:
        raise Failed(f"the host's resolver failed: {error.strerror}") from None


def _remember(memory: dict[Any, Any], key: object, value: object) -> None:
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > _REMEMBERED:
        del memory[next(iter(memory))]
