import asyncio
import contextlib
import dataclasses

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from core.model.errors import Conflict, HostError, OverQuota
from core.model.sandbox import Size
from core.model.states import State, Trigger
from core.sandboxes.cluster.ownership import LeasedRecords
from core.sandboxes.records import Records
from core.sandboxes.requests import Query
from core.storage import schema
from core.teams import quotas
from core.teams.store import Teams
from core.templates.model import Build, Status
from core.templates.registry import Registry
from tests.harness.records import matching, new_node, new_team, sandbox, shares_fixtures

metadata = st.dictionaries(st.sampled_from(["a", "b'", '"%']), st.sampled_from(["", "1", "%"]))


async def test_the_migrations_arrive_at_the_schema(database):
    def differences(db):
        return compare_metadata(MigrationContext.configure(db), schema.tables)

    assert await database.run(differences) == []


async def test_a_database_from_a_later_release_is_refused(open_database):
    with contextlib.closing(open_database()) as later:
        await later.run(lambda db: db.exec_driver_sql("UPDATE alembic_version SET version_num='x'"))
    with pytest.raises(HostError, match="later release"):
        open_database()


def test_migrations_that_cannot_be_read_are_not_blamed_on_the_database(open_database, monkeypatch):
    monkeypatch.setattr("core.storage.database._MIGRATIONS", "core.storage:nowhere")
    with pytest.raises(HostError, match="cannot read its own migrations"):
        open_database()


@shares_fixtures
@given(
    rows=st.lists(st.tuples(st.integers(0, 3), metadata), max_size=10),
    wanted=metadata,
    since=st.none() | st.integers(0, 3),
    oldest_first=st.booleans(),
    limit=st.integers(1, 4),
    kill_as_we_go=st.booleans(),
)
def test_pages_add_up_to_the_sorted_matches(
    database, keyring, rows, wanted, since, oldest_first, limit, kill_as_we_go
):
    async def check():
        records, team = Records(database, keyring), await new_team(database)
        everything = [sandbox(team, *row) for row in rows]
        for each in everything:
            await records.add(each)
        paged, after = [], None
        filters = {"metadata": wanted, "started_since": since, "oldest_first": oldest_first}
        while page := await matching(records, team, Query(**filters, after=after, limit=limit)):
            assert len(page) <= limit
            paged += page
            after = page[-1].started_at, page[-1].id
            if kill_as_we_go:
                await records.forget(page[-1].id)

        matches = [
            each
            for each in everything
            if wanted.items() <= each.metadata.items() and each.started_at >= (since or 0)
        ]
        assert paged == sorted(
            matches, key=lambda s: (s.started_at, s.id), reverse=not oldest_first
        )

    asyncio.run(check())


async def test_of_many_killers_one_wins_and_nothing_comes_back(database, keyring):
    records, victim = Records(database, keyring), sandbox(await new_team(database))
    await records.add(victim)
    kills = (records.change(victim, Trigger.DELETE) for _ in range(5))
    outcomes = await asyncio.gather(*kills, return_exceptions=True)
    (deleted,) = (each for each in outcomes if not isinstance(each, Conflict))
    for stale, change in ((victim, {"ends_at": 1}), (deleted, {"trigger": Trigger.RESUME})):
        with pytest.raises(Conflict):
            await records.change(stale, **change)
    assert await records.get(victim.id) == deleted


@pytest.mark.parametrize("limit", [{"running": 3}, {"cpus": 3}, {"memory_mb": 3 * 128}])
async def test_creates_and_resumes_that_race_stay_within_the_quota(database, keyring, limit):
    records, team = Records(database, keyring), await new_team(database)
    paused = [sandbox(team, state=State.SUSPENDED) for _ in range(4)]
    for each in paused:
        await records.add(each)
    await Teams(database).change_quota((await Teams(database).names())[team], limit)
    racing = [
        attempt
        for each in paused
        for attempt in (records.add(sandbox(team)), records.change(each, Trigger.RESUME))
    ]
    outcomes = await asyncio.gather(*racing, return_exceptions=True)
    assert sum(isinstance(each, OverQuota) for each in outcomes) == 5
    assert len(await matching(records, team, Query())) == 3
    await records.add(sandbox(await new_team(database)))


async def test_creates_that_race_stay_within_the_quota_on_all_sandboxes(database, keyring):
    records, team = Records(database, keyring), await new_team(database)
    await Teams(database).change_quota((await Teams(database).names())[team], {"sandboxes": 7})
    racing = (records.add(sandbox(team)) for _ in range(30))
    outcomes = await asyncio.gather(*racing, return_exceptions=True)
    assert sum(isinstance(each, OverQuota) for each in outcomes) == 23
    assert len(await matching(records, team, Query())) == 7


async def test_a_burst_of_one_teams_creates_repeats_no_transaction(database, keyring, monkeypatch):
    records, team, looks = Records(database, keyring), await new_team(database), []
    monkeypatch.setattr(quotas, "of", lambda *both, of=quotas.of: looks.append(1) or of(*both))
    await asyncio.gather(*(records.add(sandbox(team)) for _ in range(40)))
    assert len(looks) == 40


async def test_a_node_counts_each_start_of_a_template_once(database, keyring):
    team, registry = await new_team(database), Registry(database, keyring)
    entry, *_ = await registry.add(team, None, [], Build(Size(1, 128, 64), Status.READY))
    records = LeasedRecords(database, keyring, (await new_node(database)).id)
    for time in (5, 9, 7):
        new = dataclasses.replace(sandbox(team, time, state=State.STARTING), template_id=entry.id)
        await records.add(new)
        await records.change(new, Trigger.START)
    for _ in range(2):
        await records.write_spawns()
    (entry,) = await registry.entries_of(team)
    assert (entry.spawn_count, entry.last_spawned_at) == (3, 9)
