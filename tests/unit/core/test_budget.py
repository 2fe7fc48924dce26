"""How time, shares and weights are divided between teams."""

import asyncio
import collections
import contextvars
import math
import os
import subprocess
import sys
import threading
import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.host import precedence, scheduler
from core.host.cgroups import FULL_WEIGHT
from core.host.periodic import Coalesced
from core.host.shares import Share, SharedExecutor, Threads
from core.model.errors import Exhausted, NotFound
from core.sandboxes.weights import giving_way, handicap, weight_for
from core.teams import budget
from core.web.json_lists import HERE, JsonList


def as_team(team, work):
    async def acting():
        scheduler.act_for(team)
        await scheduler.take_turn()
        return await work

    return asyncio.create_task(acting())


def take_all(share, team):
    def take():
        scheduler.act_for(team)
        held = []
        try:
            while True:
                held.append(share.take())
        except Exhausted:
            return held

    return contextvars.copy_context().run(take)


@given(st.integers(100, 2000))
def test_a_lone_team_gets_most_and_each_newcomer_gets_some(capacity):
    share = Share(capacity)
    first, second, third = (len(take_all(share, team)) for team in "abc")
    assert first == capacity * 4 // 5
    assert first > second > third > 0


def test_teams_that_contend_end_up_equal():
    share = Share(900)
    held = {team: take_all(share, team) for team in "ab"}
    for _ in range(1000):
        for team in held:
            held[team].pop(0).release()
            held[team] += take_all(share, team)
    assert abs(len(held["a"]) - len(held["b"])) <= 5


async def test_those_who_wait_are_served_by_team_and_a_cancelled_one_holds_nothing():
    share, order = Share(1), []

    async def use():
        with await share.wait():
            order.append(scheduler.team())
            await asyncio.sleep(0)

    with await share.wait():
        tasks = [as_team(team, use()) for team in "aaaaab"]
        await asyncio.sleep(0)
        tasks[1].cancel()
    tasks[0].cancel()  # It has just been given its turn.
    await asyncio.gather(*tasks, return_exceptions=True)
    assert "".join(order) == "baaa"
    assert share.allows("c", 1)


async def test_one_teams_blocking_calls_leave_threads_for_another():
    asyncio.get_running_loop().set_default_executor(SharedExecutor(5))
    gate, begun = threading.Event(), []

    def block(number):
        begun.append(number)
        return gate.wait(30) and number

    calls = [as_team("a", asyncio.to_thread(block, number)) for number in range(20)]
    assert await as_team("b", asyncio.to_thread(len, "abc")) == 3
    assert len(begun) <= 4
    calls.pop().cancel()
    gate.set()
    assert await asyncio.gather(*calls) == sorted(begun) == list(range(19))


async def test_a_crowd_of_tasks_does_not_hold_up_another_teams_steps():
    scheduler.install()
    steps = collections.Counter()

    async def work(count):
        for _ in range(count):
            time.sleep(0.001)  # noqa: ASYNC251 (it stands for work that holds the loop)
            steps[scheduler.team()] += 1
            await asyncio.sleep(0)

    async def brief():
        for _ in range(20):
            await asyncio.sleep(0)

    crowd = [as_team("crowd", work(10)) for _ in range(50)]
    while steps["crowd"] < 100:  # noqa: ASYNC110
        await asyncio.sleep(0)
    before = steps["crowd"]
    await as_team("other", brief())
    assert steps["crowd"] - before < 20  # asyncio alone would let the crowd finish.
    crowd[0].cancel()
    outcomes = await asyncio.gather(*crowd, return_exceptions=True)
    assert outcomes.count(None) == 49


@pytest.mark.parametrize(
    ("steps", "paced", "waits"),
    [
        ({"a": 0.001}, (), False),
        ({"a": 0.004}, (), True),
        ({"a": 0.001}, {"a"}, True),
        ({"a": 0.001, "b": 0}, (), True),
    ],
)
async def test_only_a_team_that_is_alone_gets_longer_slices(monkeypatch, steps, paced, waits):
    monkeypatch.setattr(scheduler, "_ALONE_AFTER", -1)
    turns = scheduler._Scheduler()
    turns.paced = paced
    for team, seconds in steps.items():
        turns.charge(team, seconds)
    assert (turns.turn_of("a") is not None) == waits


async def test_a_paced_team_rests_although_the_loop_is_free_and_is_never_stopped():
    scheduler.install()
    ends = []

    async def work():
        for _ in range(10):
            time.sleep(0.001)  # noqa: ASYNC251
            await asyncio.sleep(0)
        ends.append(scheduler.team())

    scheduler.pace({"paced"})
    try:
        began = time.monotonic()
        await asyncio.gather(as_team("paced", work()), as_team("free", work()))
    finally:
        scheduler.pace(())
    assert ends == ["free", "paced"]
    assert time.monotonic() - began > 0.08  # Nine rests of 9 ms. A slow machine only adds to it.


@pytest.mark.parametrize(
    ("who", "refusals", "is_slowed"),
    [(budget.STRANGERS[0], 50, False), (budget.STRANGERS[1], 500, True), ("a team", 500, False)],
)
async def test_only_a_stranger_who_is_refused_again_and_again_is_slowed(who, refusals, is_slowed):
    async def count_those_that_wait():
        tasks = [asyncio.create_task(budget.slow_a_flood_of_junk()) for _ in range(refusals)]
        await asyncio.sleep(0)
        waiting = sum(not task.done() for task in tasks)
        await asyncio.gather(*tasks)
        return waiting

    assert bool(await as_team(who, count_those_that_wait())) == is_slowed


def test_whoever_has_the_most_idle_connections_loses_the_oldest_that_is_not_in_use(monkeypatch):
    def connect(name, team):
        with (each := budget.Occupancy(lambda: cut.append(name), "192.0.2.1")).used_by(team):
            return each

    monkeypatch.setattr(budget, "idle_connections", budget.IdleConnections(4))
    cut = []
    with connect("quiet", "a").used_by(""):
        pass
    busy, closed = connect("busy", "b"), connect("closed", "b")
    with closed.used_by("b"):
        closed.close()
    with busy.used_by("b"):
        with busy.used_by("b"):  # As a second stream of HTTP/2 does.
            pass
        for number in range(5):
            connect(number, "b")
    assert cut == [0, 1, 2]


async def test_a_call_to_a_thread_that_does_not_return_stops_no_other_team():
    scheduler.install()
    threads, has_worked = Threads(1, "test"), threading.Event()

    async def work():
        for _ in range(50):
            time.sleep(0.001)  # noqa: ASYNC251
            await asyncio.sleep(0)
        has_worked.set()

    waiting = as_team("lighter", threads.run(lambda: has_worked.wait(60)))
    assert await asyncio.gather(waiting, as_team("heavier", work())) == [True, None]


async def test_a_call_that_its_caller_has_abandoned_still_takes_its_teams_thread():
    threads, gate, begun = Threads(3, "test"), threading.Event(), threading.Semaphore(0)

    def block():
        begun.release()
        gate.wait(30)

    for _ in range(3):
        call = as_team("a", threads.run(block))
        await asyncio.to_thread(begun.acquire, timeout=0.2)
        call.cancel()
    try:
        assert await asyncio.wait_for(as_team("b", threads.run(lambda: "served")), 10) == "served"
    finally:
        gate.set()


async def test_callers_share_a_run_but_never_get_one_that_began_before_them():
    runs = []

    async def work():
        runs.append(number := len(runs))
        await asyncio.sleep(0.01)
        return number

    coalesced = Coalesced(work)
    first = asyncio.create_task(coalesced())
    while not runs:  # noqa: ASYNC110
        await asyncio.sleep(0)
    assert await asyncio.gather(first, *(coalesced() for _ in range(3))) == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("used", "busy"),
    [([], 1), ([0, 0], 1), ([1] + [0] * 99, 1), ([0.1] * 19, 19), ([1, 0.25], 1.25)],
)
def test_a_teams_weight_is_spread_over_its_busy_sandboxes(used, busy):
    assert weight_for(used) == round(FULL_WEIGHT / busy)


def test_a_team_that_has_used_less_weighs_up_to_eight_times_as_much():
    assert [handicap(used, 8) for used in (8, 7, 6, 4, 2, 0.1, 0)] == [8, 8, 4, 2, 1, 1, 1]
    assert handicap(0, 0) == 1


@pytest.mark.parametrize(
    ("latest", "team"),
    [({}, None), ({"a": 0.9, "b": 0}, None), ({"a": 3, "b": 0.9}, "a"), ({"a": 3, "b": 1}, None)],
)
def test_only_a_lone_heavy_team_gives_way(latest, team):
    assert giving_way(latest, 1) == team


@given(st.lists(st.lists(st.sampled_from([1, "\0]", "x" * 200_000]), max_size=3), max_size=5))
def test_a_list_in_pieces_is_the_whole_list(batches):
    async def each():
        for batch in batches:
            yield batch

    async def whole():
        streamed = await JsonList.of(each(), lambda item: item, {"items": HERE, "next": "\0"})
        return b"".join([chunk async for chunk in streamed.chunks])

    items = [item for batch in batches for item in batch]
    assert msgspec.json.decode(asyncio.run(whole())) == {"items": items, "next": "\0"}


async def test_a_list_that_fails_early_has_sent_nothing():
    async def failing():
        yield [1]
        raise NotFound

    with pytest.raises(NotFound):
        await JsonList.of(failing(), str)


def test_garbage_that_is_few_objects_but_many_bytes_is_collected():
    program = """
import asyncio, gc, weakref
from core.host.garbage import Collector
class Stream: pass
collector, stream = Collector(), Stream()
stream.itself, seen = stream, weakref.ref(stream)
gc.collect()  # It is old now, as a stream is by the time that it breaks.
del stream
asyncio.run(collector.collect_if_grown())
assert seen()
seen().unsent = b"x" * 2**27
asyncio.run(collector.collect_if_grown())
assert not seen()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


async def test_threads_that_use_half_of_the_cpus_lose_their_precedence_for_a_while(monkeypatch):
    def is_ahead():
        return os.sched_getscheduler(0) & ~os.SCHED_RESET_ON_FORK == os.SCHED_RR

    monkeypatch.setattr(precedence, "_threads", [])
    precedence.enrol_this_thread()
    keeper, found = precedence.Precedence(), []
    try:
        keeper.set_needed(True)
        for most in [math.inf] * 2 + [0] + [math.inf] * 10:
            monkeypatch.setattr(precedence, "_MOST_CPUS", most)
            await keeper.check_use()
            found.append(is_ahead())
    finally:
        keeper.set_needed(False)
    assert [*found, is_ahead()] == [True] * 2 + [False] * 10 + [True, False]
