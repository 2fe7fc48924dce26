"""The gateway's entry point. Its arguments are the descriptors that the server gave it."""

import asyncio
import contextlib
import encodings.idna  # noqa: F401 (loaded now: the gateway's user may be unable to read it later)
import os
import socket
import sys
from collections.abc import Iterable

import dns.asyncbackend
import dns.rdata
import uvloop

from core.attachments.egress import control, spill
from core.attachments.egress.gateway import tcp, udp
from core.attachments.egress.gateway.outbox import Outbox
from core.attachments.egress.gateway.tenant import Services, Tenant
from core.host import garbage, linux, logs, periodic, rpc, scheduler

_DETACH_TIMEOUT = 2.0  # Seconds that a detach waits for the sandbox's audit records to be sent.
_CLOSE_TIMEOUT = 2.0
_COUNT_INTERVAL = 0.5


class Gateway:
    _services: Services

    def __init__(self, descriptors: socket.socket) -> None:
        self._descriptors = descriptors
        self._tenants: dict[str, Tenant] = {}

    async def run(self, messages: socket.socket, spill_file: int) -> None:
        scheduler.install()
        self._server = await rpc.Peer.on(messages, control.Request, self._answer)
        self._outbox = Outbox(self._server)
        reporter = asyncio.create_task(self._outbox.run())
        collecting = garbage.Collector().collect_if_grown, 1
        async with periodic.running((self._report_all_bytes, _COUNT_INTERVAL), collecting):
            await self._server.run()
        reporter.cancel()
        # No connection may outlive the server. Closing each one writes its `closed` record.
        if closing := [asyncio.create_task(tenant.close()) for tenant in self._tenants.values()]:
            await asyncio.wait(closing, timeout=_CLOSE_TIMEOUT)
        spill.write(spill_file, self._outbox.drain())
        os._exit(0)

    async def _answer(self, request: control.Request) -> bool | None:
        match request:
            case control.Configure():
                self._services = Services(request.operator, self._server, self._outbox)
                # Load these now: dnspython imports them lazily, which may fail after `become`.
                dns.rdata.load_all_types()  # type: ignore[no-untyped-call]
                dns.asyncbackend.set_default_backend("asyncio")
                linux.become(request.uid)
            case control.Attach():
                _, descriptors, _, _ = socket.recv_fds(self._descriptors, 1, 2)
                listener, datagrams = (socket.socket(fileno=each) for each in descriptors)
                tenant = Tenant(request.sandbox_id, request.team_id, request.policy, self._services)
                tenant.listen(listener, lambda: tcp.accept(tenant, listener))
                tenant.listen(datagrams, udp.Relay(tenant, datagrams).read)
                self._tenants[request.sandbox_id] = tenant
            case control.Update() if request.sandbox_id in self._tenants:
                await self._tenants[request.sandbox_id].update(request.policy)
            case control.Pace():
                scheduler.pace(request.teams)
            case control.Detach() if request.sandbox_id in self._tenants:
                return await self._detach(self._tenants.pop(request.sandbox_id))
        return None

    async def _detach(self, tenant: Tenant) -> bool:
        await tenant.close()
        with contextlib.suppress(OSError, rpc.Declined):
            async with asyncio.timeout(_DETACH_TIMEOUT):
                await self._report_bytes([tenant])
                await self._outbox.send(tenant.queue)
            return True
        return False

    async def _report_all_bytes(self) -> None:
        with contextlib.suppress(OSError):
            await self._report_bytes(self._tenants.values())

    async def _report_bytes(self, tenants: Iterable[Tenant]) -> None:
        counts = [(each.queue.team_id, each.id, *each.take_byte_counts()) for each in tenants]
        if counts := [each for each in counts if any(each[2:])]:
            await self._server.call(control.Carried(counts))


def main() -> None:
    form, *numbers, spill_file = sys.argv[1:]
    logs.set_up(form)
    messages, descriptors = (socket.socket(fileno=int(number)) for number in numbers)
    uvloop.run(Gateway(descriptors).run(messages, int(spill_file)))
