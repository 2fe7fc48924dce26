"""Lifecycle events, and the team's metrics that are worked out from them."""

import itertools
import random

import pytest

from core.model import clock
from core.model.states import State, Trigger
from core.sandboxes import history
from core.sandboxes.history import History, Kind, Query
from core.sandboxes.records import Records
from core.sandboxes.team_metrics import TeamMetrics
from core.webhooks.dispatcher import wait_after
from tests.harness.records import StoppedClock, new_team, sandbox


@pytest.fixture
def time(monkeypatch):
    monkeypatch.setattr(clock, "now", (stopped := StoppedClock()).now)
    return stopped


@pytest.fixture
def records(database, keyring):
    return Records(database, keyring)


async def started(records, team, metadata=None):
    await records.add(starting := sandbox(team, metadata=metadata, state=State.STARTING))
    return await records.change(starting, Trigger.START)


async def test_only_what_a_client_can_see_is_an_event(database, records, time):
    team = await new_team(database)
    await records.add(failed := sandbox(team, state=State.STARTING))
    await records.change(failed, Trigger.DELETE)
    one = await started(records, team)
    for trigger in (None, Trigger.MOVE, Trigger.RESUME, Trigger.FREEZE, Trigger.SUSPEND):
        one = await records.change(one, trigger)
    await records.change(one, Trigger.DELETE)
    found = await History(database, time).read(team, Query(oldest_first=True))
    assert [(each.kind, each.running_change) for each in found] == [
        *((Kind.CREATED, 1), (Kind.PAUSED, -1), (Kind.KILLED, 0))
    ]


async def test_long_metadata_gives_way_to_short(database, records, time):
    await started(records, team := await new_team(database), {"a": "x" * 20_000, "user": "u"})
    (event,) = await History(database, time).read(team, Query())
    assert (event.metadata, event.lacks_metadata) == ({"user": "u"}, True)


async def test_old_events_and_a_teams_surplus_are_pruned(database, records, time, monkeypatch):
    monkeypatch.setattr(history, "KEPT_PER_TEAM", 3)
    events, busy, quiet = History(database, time), *[await new_team(database) for _ in range(2)]
    for team in (quiet, *[busy] * 5):
        last = await started(records, team)
        time.seconds += 1
    await events.prune()
    assert [len(await events.read(team, Query())) for team in (quiet, busy)] == [1, 3]
    time.seconds += 7 * 86400 - 1
    await events.prune()
    assert await events.read(quiet, Query()) == []
    assert [each.sandbox_id for each in await events.read(busy, Query())] == [last.id]


async def test_metrics_agree_with_a_count_that_was_kept_all_along(database, records, time):
    team, chance, running = await new_team(database), random.Random(1), []
    peaks, starts = {}, {}
    for _ in range(150):
        if (step := time.now() // 5000 * 5000) not in peaks:
            peaks[step], starts[step] = len(running), 0
        if (choice := chance.random()) < 0.2:
            running.append(await started(records, team))
            peaks[step], starts[step] = max(peaks[step], len(running)), starts[step] + 1
        elif choice < 0.45 and running:
            await records.change(running.pop(), chance.choice([Trigger.FREEZE, Trigger.DELETE]))
        time.seconds += 1
    time.seconds -= 1
    expected = [(step, peak, starts[step] / 5) for step, peak in peaks.items() if peak]
    metrics = TeamMetrics(database, time)
    assert await metrics.series(team, 0, 2**50, 5000) == expected
    assert await metrics.series(team, expected[3][0], expected[-3][0], 5000) == expected[3:-2]
    assert await metrics.series(await new_team(database), 0, 2**50, 5000) == []


def test_retries_begin_as_e2bs_do_and_then_slow_down():
    waits = [wait for wait, _ in itertools.groupby(map(wait_after, range(3, 100)))]
    assert (wait_after(1), waits) == (10, [10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600])
