"""An event exists exactly if its change of state does."""

import asyncio
import contextlib

import pytest

from core.model.errors import Conflict
from core.model.states import State, Trigger
from core.sandboxes.events import Events
from core.sandboxes.records import Records
from tests.harness.records import new_team, sandbox

LIFE = (State.RUNNING, State.PAUSED, State.SUSPENDED, State.RUNNING, State.DELETED)
TRIGGERS = (Trigger.START, Trigger.FREEZE, Trigger.SUSPEND, Trigger.RESUME, Trigger.DELETE)


async def read_all(events, team):
    latest = await events.latest(team)
    async with contextlib.aclosing(events.follow(team, 0)) as following:
        return [await anext(following) for _ in range(latest)]


async def test_a_change_that_is_refused_leaves_no_event(database, keyring):
    records, made = Records(database, keyring), sandbox(await new_team(database))
    await records.add(made)
    await records.change(made, Trigger.FREEZE)
    with pytest.raises(Conflict):
        await records.change(made, Trigger.DELETE)
    (event,) = await read_all(Events(database), made.team_id)
    assert (event.number, event.previous, event.state) == (1, "running", "paused")


async def test_racing_writers_and_readers_number_each_change_once_and_in_order(database, keyring):
    records, team = Records(database, keyring), await new_team(database)
    readers = [Events(database) for _ in range(3)]

    async def live(number):
        await records.add(current := sandbox(team, state=State.STARTING))
        for trigger in TRIGGERS:
            current = await records.change(current, trigger)
            await readers[number % len(readers)].number()
        return current.id

    ids = await asyncio.gather(*map(live, range(12)))
    events = await read_all(Events(database), team)
    assert [event.number for event in events] == list(range(1, len(ids) * len(LIFE) + 1))
    for each in ids:
        assert tuple(event.state for event in events if event.sandbox_id == each) == LIFE
