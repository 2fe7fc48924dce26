import asyncio
import collections
import dataclasses

from hypothesis import given
from hypothesis import strategies as st

from core.sandboxes.cluster import directory
from core.sandboxes.cluster.directory import Directory, Want
from core.sandboxes.cluster.members import Member, Phase
from tests.harness.records import new_node

WANT = Want("build", "old")

member = st.builds(
    Member,
    id=st.uuids().map(str),
    cpu_model=st.sampled_from(["old", "new"]),
    vacancies=st.integers(0, 3),
    load=st.integers(0, 100).map(lambda percent: percent / 100),
    promised=st.integers(0, 3),
    warm=st.dictionaries(st.sampled_from(["build", "other"]), st.integers(0, 2)),
    cached=st.lists(st.sampled_from(["build", "other"]), unique=True),
)
members = st.lists(member, min_size=1, max_size=5)


@given(members)
def test_a_node_with_room_wins_and_is_never_much_fuller_than_another(members):
    chosen = directory.best(members, WANT)
    if with_room := [each for each in members if each.vacancies > each.promised]:
        assert chosen in with_room
        assert chosen.load <= min(each.load for each in with_room) + 0.37


@given(member)
def test_between_equals_a_warm_slot_beats_a_cached_build_which_beats_neither(member):
    bare = dataclasses.replace(member, warm={"build": 0, "other": 1}, cached=["other"])
    cached = dataclasses.replace(bare, cached=["build"])
    warm = dataclasses.replace(bare, warm={"build": 1})
    assert directory.best([bare, cached, warm], WANT) is warm
    assert directory.best([bare, cached], WANT) is cached


@given(members)
def test_memory_goes_to_the_cpu_that_saved_it_if_there_is_one(members):
    alike = [each for each in members if each.cpu_model == "old"]
    assert directory.compatible(members, WANT) == (alike or members)


async def test_replicas_that_place_at_once_promise_no_vacancy_twice(database):
    nodes = [await new_node(database, vacancies=count) for count in (2, 4, 6)]
    draining, tried, quiet = [
        await new_node(database, phase=p) for p in (Phase.DRAINING, *[Phase.READY] * 2)
    ]
    heard = [*nodes, dataclasses.replace(draining, phase=Phase.READY), tried]
    replicas = [Directory(database, None) for _ in range(3)]
    placed = await asyncio.gather(*(each.place(WANT, heard, {tried.id}) for each in replicas * 4))
    assert collections.Counter(each.id for each in placed) == {n.id: n.vacancies for n in nodes}
    assert await replicas[0].place(WANT, [quiet], {quiet.id}) is None


@given(st.lists(member, min_size=1, max_size=30, unique_by=lambda each: each.id))
def test_a_shortlist_has_every_node_of_a_small_cluster_and_the_best_of_a_large_one(members):
    listed = directory.shortlist(members, WANT)
    assert len({each.id for each in listed}) == min(len(members), 8)
    with_room = [
        [each for each in some if each.vacancies > each.promised] for some in (listed, members)
    ]
    assert len(with_room[0]) == min(len(with_room[1]), 8)
    home = WANT._replace(homes=[members[-1].id])
    idle = dataclasses.replace(members[-1], load=0, vacancies=1, promised=0)
    assert idle in directory.shortlist([*members[:-1], idle], home)
