"""Which node may change a sandbox, and what becomes of those of a lost node."""

import asyncio
import functools

import pytest

from core.attachments.egress.attachment import Egress
from core.attachments.egress.audit import AuditLog
from core.machines.checkpoints.checkpoint import Manifest, Vm
from core.machines.checkpoints.objects import Objects
from core.model.clock import Clock
from core.model.errors import Elsewhere
from core.model.sandbox import Pause, Size
from core.model.states import State, Trigger
from core.sandboxes.cluster import losses
from core.sandboxes.cluster.members import Members
from core.sandboxes.cluster.ownership import LeasedRecords
from core.sandboxes.cluster.watch import Watch
from tests.harness.records import StoppedClock, new_node, new_team, sandbox


async def settle(database, lost):
    return await database.run(lambda db: losses.settle(db, lost, Clock().now(), [Egress]))


async def owned(database, keyring, node, state, *, stored):
    records, key = LeasedRecords(database, keyring, node.id), None
    if stored:
        key = await Objects(database, Clock()).begin("suspended", "name", Manifest(1, {}), ())
    await records.add(made := sandbox(await new_team(database), state=state))
    made = await records.change(made, stored=key)
    if state.is_at_rest:
        await records.claim(made)
    return await records.get(made.id)


async def test_only_its_owner_changes_a_sandbox(database, keyring):
    owner, other = await new_node(database), await new_node(database)
    running = await owned(database, keyring, owner, State.RUNNING, stored=False)
    with pytest.raises(Elsewhere):
        await LeasedRecords(database, keyring, other.id).change(running, Trigger.DELETE)
    assert not await Members(database).leave(owner.id)
    moving = await LeasedRecords(database, keyring, owner.id).change(running, Trigger.MOVE)
    assert await Members(database).leave(owner.id)
    arrived = await LeasedRecords(database, keyring, other.id).change(moving, Trigger.RESUME)
    assert arrived.node_id == other.id


async def test_of_many_nodes_that_claim_a_sandbox_one_gets_it(database, keyring):
    await LeasedRecords(database, keyring).add(
        moving := sandbox(await new_team(database), state=State.MOVING)
    )
    nodes = [LeasedRecords(database, keyring, (await new_node(database)).id) for _ in range(5)]
    outcomes = await asyncio.gather(*(each.claim(moving) for each in nodes), return_exceptions=True)
    assert sum(isinstance(each, Elsewhere) for each in outcomes) == 4
    winner = nodes.pop(outcomes.index(None))
    await nodes[0].release(moving.id)
    assert (await winner.get(moving.id)).node_id == winner.node_id
    await winner.release(moving.id)
    await nodes[0].claim(moving)


@pytest.mark.parametrize("stored", [True, False])
async def test_a_lost_nodes_sandboxes_go_back_to_the_bucket_and_it_can_change_none(
    database, keyring, stored
):
    lost, bystander = await new_node(database), await new_node(database)
    states = [state for state in State if stored or not state.is_at_rest]
    held = [await owned(database, keyring, lost, state, stored=stored) for state in states]
    spared = await owned(database, keyring, bystander, State.RUNNING, stored=stored)
    assert await settle(database, lost) == len(held)

    (gap,) = await AuditLog(database).read(None, None, 0)
    running = held[states.index(State.RUNNING)]
    assert (gap.decision.sandbox_id, gap.decision.verdict) == (running.id, "dropped")

    records = LeasedRecords(database, keyring, lost.id)
    left = {each.state: now for each in held if (now := await records.get(each.id))}
    kept = dict.fromkeys((State.RUNNING, State.PAUSED, State.SUSPENDED), State.SUSPENDED)
    expected = kept | {State.MOVING: State.MOVING} if stored else {}
    assert {was: now.state for was, now in left.items()} == expected
    assert all(now.node_id is None for now in left.values())
    assert not stored or left[State.RUNNING].pause == Pause(memory=False, left_on=lost.id)
    behind = {left[was].id for was in left if was.has_machine}
    assert {each.id for each in await records.left_here()} == behind
    assert await LeasedRecords(database, keyring, bystander.id).left_here() == []
    assert await records.get(spared.id) == spared

    assert not await Members(database).renew(lost)
    with pytest.raises(Elsewhere):
        await records.add(sandbox(spared.team_id))
    await Members(database).join(lost)
    for stale in held:
        for attempt in (records.claim, functools.partial(records.change, ends_at=1)):
            with pytest.raises(Elsewhere):
                await attempt(stale)


async def test_a_paused_sandbox_keeps_its_retention_when_its_node_is_lost(database, keyring):
    lost = await new_node(database)
    records, paused = (
        LeasedRecords(database, keyring, lost.id),
        await owned(database, keyring, lost, State.PAUSED, stored=True),
    )
    await records.change(paused, ends_at=1000, expires_at=2000, pause=Pause(True, is_stored=True))
    await settle(database, lost)
    left = await records.get(paused.id)
    assert (left.ends_at, left.expires_at, left.pause) == (1000, 2000, Pause(memory=False))


@pytest.mark.parametrize("saved_mb", [128, 256])
async def test_memory_from_before_a_resize_is_not_restored_after_a_loss(
    database, keyring, saved_mb
):
    lost, vm = await new_node(database), Vm(Size(1, saved_mb, 64), "a CPU", 1, {})
    records, running = (
        LeasedRecords(database, keyring, lost.id),
        await owned(database, keyring, lost, State.RUNNING, stored=False),
    )
    key = await Objects(database, Clock()).begin("suspended", "name", Manifest(1, {}, vm), ())
    await records.change(running, stored=key)
    await settle(database, lost)
    assert (await records.get(running.id)).pause.memory == (saved_mb == running.size.memory_mb)


async def test_a_node_that_is_heard_from_at_the_last_moment_keeps_its_sandboxes(database, keyring):
    node = await new_node(database)
    running = await owned(database, keyring, node, State.RUNNING, stored=False)
    assert await Members(database).renew(node)
    assert await settle(database, node) is None
    assert await LeasedRecords(database, keyring).get(running.id) == running


async def watch_for(watch, clock, seconds):
    for _ in range(seconds):
        clock.seconds += 1
        await watch.judge()


async def test_a_node_is_lost_only_once_its_whole_lease_has_passed_in_silence(database, keyring):
    node, clock, gone = await new_node(database, lease=240), StoppedClock(), []
    running = await owned(database, keyring, node, State.RUNNING, stored=True)
    await (watch := Watch(database, clock, [Egress], gone.append)).look()
    await watch_for(watch, clock, 200)
    assert await Members(database).renew(node)
    await watch_for(watch, clock, 240)
    assert await LeasedRecords(database, keyring).get(running.id) == running
    assert (watch.ready(), gone) == ([], [])

    await watch_for(watch, clock, 6)
    suspended = await LeasedRecords(database, keyring).get(running.id)
    assert (suspended.state, suspended.node_id, gone) == (State.SUSPENDED, None, [node.id])
    assert suspended.expires_at - suspended.ends_at == 7 * 86400 * 1000


async def test_time_in_which_a_replica_did_not_look_does_not_count_against_a_lease(database):
    node, clock = await new_node(database, lease=10), StoppedClock()
    await (watch := Watch(database, clock, [Egress], lambda _: None)).look()
    await watch_for(watch, clock, 9)
    clock.seconds += 3600
    await watch_for(watch, clock, 10)
    assert list(watch.members) == [node.id]
