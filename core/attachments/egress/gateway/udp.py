"""Relays a guest's UDP, which can be allowed only by address.

Datagrams arrive on a raw socket, which shows each one's destination and can reply from it.
"""

import asyncio
import contextlib
import ipaddress
import socket
import struct
import time
from typing import NamedTuple

from core.attachments.egress.gateway import lookups
from core.attachments.egress.gateway.tenant import LOOKUPS_PER_SECOND, Flow, Tenant
from core.host.shares import TokenBucket
from core.network import link
from core.network.streams import cancel_all, readable

IDLE_SECONDS = 60
FLOWS_PER_SECOND, FLOW_BURST = 500, 5000
_READ_BATCH, _MOST_QUEUED = 4, 64
_LARGEST = 65535
_IP_PKTINFO = 8
_HEADER = struct.Struct("!HHHH")


class _Ends(NamedTuple):
    guest_port: int
    address: ipaddress.IPv4Address
    port: int


class Relay:
    def __init__(self, tenant: Tenant, raw: socket.socket) -> None:
        self._tenant = tenant
        self._raw = raw
        self._new_flows = TokenBucket(FLOWS_PER_SECOND, FLOW_BURST)
        self._queues: dict[_Ends, asyncio.Queue[bytes]] = {}

    def read(self) -> float:
        """Returns how long to rest, so that a flood costs little more than what is let through."""
        rest = 0.0
        with contextlib.suppress(OSError):
            for _ in range(_READ_BATCH):
                packet = self._raw.recv(_LARGEST)
                datagram = packet[(packet[0] & 0x0F) * 4 :]
                if len(datagram) >= _HEADER.size:
                    guest_port, port, length, _ = _HEADER.unpack_from(datagram)
                    ends = _Ends(guest_port, ipaddress.IPv4Address(packet[16:20]), port)
                    rest += self._route(ends, datagram[_HEADER.size : length])
        return rest

    def _route(self, ends: _Ends, payload: bytes) -> float:
        """Returns the rest that the datagram calls for, which is none within the limits."""
        tenant = self._tenant
        if ends not in self._queues:
            flow = Flow("udp", ends.address, ends.port)
            if not self._new_flows.take():
                tenant.record(flow, "refused", f"limit of {FLOWS_PER_SECOND} UDP flows a second")
                return 1 / FLOWS_PER_SECOND
            allowed, rule = tenant.decide(None, ends.address)
            if allowed and tenant.must_use_http_proxy(None, ends.address):
                allowed, rule = False, "closed: the operator's proxy carries no UDP"
            if not allowed and ends.port == 53:
                is_taken = tenant.spawn(flow, self._answer(ends, payload))
                return 0 if is_taken and not tenant.lookups.is_empty else 1 / LOOKUPS_PER_SECOND
            if not allowed:
                tenant.record(flow, "refused", rule)
                return 0
            queue: asyncio.Queue[bytes] = asyncio.Queue(_MOST_QUEUED)
            if not (task := tenant.spawn(flow, self._relay(ends, flow, rule, queue))):
                return 0
            self._queues[ends] = queue
            task.add_done_callback(lambda _: self._queues.pop(ends))
        with contextlib.suppress(asyncio.QueueFull):
            self._queues[ends].put_nowait(payload)
        return 0

    async def _answer(self, ends: _Ends, query: bytes) -> None:
        if response := await lookups.answer(self._tenant, query, over_tcp=False):
            self._reply(ends, response)

    async def _relay(self, ends: _Ends, flow: Flow, rule: str, queue: asyncio.Queue[bytes]) -> None:
        tenant = self._tenant
        totals, active = {"sent": 0, "received": 0}, time.monotonic()

        async def read_replies() -> None:
            nonlocal active
            while True:
                await readable(outside)
                with contextlib.suppress(OSError):
                    for _ in range(_READ_BATCH):
                        self._reply(ends, payload := outside.recv(_LARGEST))
                        totals["received"] += len(payload)
                        tenant.received += len(payload)
                        active = time.monotonic()

        def is_allowed() -> bool:
            return tenant.decide(None, ends.address).allowed

        with (
            contextlib.suppress(OSError),
            tenant.only_while(flow, is_allowed),
            socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as outside,
        ):
            if not is_allowed():  # The policy may have changed before this task first ran.
                return
            outside.connect((str(ends.address), ends.port))
            tenant.record(flow, "allowed", rule)
            replies = asyncio.create_task(read_replies())
            try:
                while (left := active + IDLE_SECONDS - time.monotonic()) > 0:
                    with contextlib.suppress(OSError):  # A timeout, or a datagram that is lost.
                        async with asyncio.timeout(left):
                            size = outside.send(await queue.get())
                        totals["sent"] += size
                        tenant.sent += size
                        active = time.monotonic()
            finally:
                tenant.record(flow, "closed", rule, **totals)
                await cancel_all([replies])

    def _reply(self, ends: _Ends, payload: bytes) -> None:
        header = _HEADER.pack(ends.port, ends.guest_port, _HEADER.size + len(payload), 0)
        source = (socket.IPPROTO_IP, _IP_PKTINFO, struct.pack("i4s4x", 0, ends.address.packed))
        with contextlib.suppress(OSError):
            self._raw.sendmsg([header, payload], [source], 0, (link.GUEST_ADDRESS, 0))
