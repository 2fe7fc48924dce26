"""The gateway's side of the audit log, over a real control channel to a real log."""

import asyncio
import socket

import pytest

from core.attachments.egress import control
from core.attachments.egress.audit import AuditLog
from core.attachments.egress.control import Decision
from core.attachments.egress.gateway import outbox
from core.attachments.egress.gateway.outbox import Outbox, SandboxQueue
from core.host import rpc
from core.teams.store import Teams


class Link:
    def __init__(self, database, team_id):
        self.log, self.team_id, self.fails_after_adding = AuditLog(database), team_id, False

    async def answer(self, request):
        await self.log.add(request.deliveries)
        if self.fails_after_adding:
            raise rpc.Declined("the answer is lost")

    def fill(self, sandbox_id, count):
        queue = SandboxQueue(sandbox_id, self.team_id)
        for time in range(count):
            self.outbox.put(queue, Decision(time, sandbox_id, "dns", "refused", ""))
        return queue

    async def read(self, sandbox_id):
        await self.log.flush()
        return [line.decision for line in await self.log.read(None, sandbox_id, 0)]


@pytest.fixture
async def link(database):
    await (teams := Teams(database)).create_key("team")
    made = Link(database, await teams.id_of("team"))
    peers = [await rpc.Peer.on(end, control.Request, made.answer) for end in socket.socketpair()]
    running = asyncio.gather(*(peer.run() for peer in peers))
    made.outbox = Outbox(peers[0])
    yield made
    peers[0].close()
    await running


async def test_one_sandboxs_records_go_without_the_others(link):
    link.fill("flood", 1000)
    await link.outbox.send(link.fill("quiet", 3))
    assert (len(await link.read("quiet")), await link.read("flood")) == (3, [])


@pytest.mark.parametrize("again", ["sent", "spilled"])
async def test_a_delivery_that_was_not_confirmed_arrives_once(link, again):
    queue, link.fails_after_adding = link.fill("a", 400), True
    with pytest.raises(rpc.Declined):
        await link.outbox.send(queue)
    link.fails_after_adding = False
    await (link.outbox.send(queue) if again == "sent" else link.log.add(link.outbox.drain()))
    assert [each.time for each in await link.read("a")] == list(range(400))


async def test_past_the_bound_a_flood_is_counted_and_a_quiet_sandbox_loses_nothing(
    link, monkeypatch
):
    monkeypatch.setattr(outbox, "MAX_UNSENT", 100)
    monkeypatch.setattr(outbox, "GUARANTEED_UNSENT", 10)
    link.fill("flood", 250)
    link.fill("quiet", 10)
    await link.log.add(link.outbox.drain())
    assert [each.missing for each in await link.read("flood")] == [*[None] * 100, 150]
    assert [each.verdict for each in await link.read("quiet")] == ["refused"] * 10


def test_a_gap_is_the_sum_of_its_counts_and_not_of_its_reason():
    gap = Decision.gap(0, "a", "over the limit of 200 a second", {"allowed": 12, "refused": 3})
    assert (gap.rule, gap.missing) == ("over the limit of 200 a second: 12 allowed, 3 refused", 15)
