import dataclasses

import pytest
from sqlalchemy import func, select

from core.builds import logs
from core.builds.logs import BuildLog
from core.model.sandbox import Size
from core.storage.schema import build_logs
from core.templates.model import Build, Status
from core.templates.names import Name
from core.templates.registry import UNTAGGED_KEPT, Registry
from tests.harness.records import new_team


@pytest.fixture
def registry(database, keyring):
    return Registry(database, keyring)


@pytest.fixture
def built(database, registry):
    times = iter(range(1000))

    async def built(team, lines):
        new = Build(Size(1, 128, 64), created_at=next(times))
        _, build, _ = await registry.add(team, Name(None, "app", None), [], new)
        log = BuildLog(database, build.id)
        for number in range(lines):
            log.say(str(number))
        await log.flush()
        await registry.finish(dataclasses.replace(build, status=Status.READY))
        return build

    return built


async def lines_of(database, build):
    count = select(func.count()).where(build_logs.c.build_id == build.id)
    return await database.read(lambda db: db.scalar(count))


async def test_a_team_that_logs_too_much_loses_its_own_oldest_logs(database, built, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LINES_PER_TEAM", 600)
    noisy, quiet = await new_team(database), await new_team(database)
    made = [await built(team, 300) for team in (quiet, noisy, noisy, noisy, noisy)]

    for team in (noisy, noisy, quiet):
        await logs.make_room(database, team)

    assert [await lines_of(database, build) for build in made] == [300, 1, 1, 300, 300]
    (notice,) = await BuildLog(database, made[1].id).read(0, 10)
    assert "deleted, to make room" in notice.message


@pytest.mark.parametrize(("lines", "is_left_to_pruning"), [(10, False), (6000, True)])
async def test_no_request_waits_while_a_long_log_is_deleted(
    database, registry, built, lines, is_left_to_pruning
):
    oldest = await built(team := await new_team(database), lines)
    newer = [await built(team, 3) for _ in range(UNTAGGED_KEPT + 1)]

    assert await registry.prune() == ([oldest.checkpoint] if is_left_to_pruning else [])

    assert [b.id for b in (await registry.own(team, "app")).builds] == [b.id for b in newer[::-1]]
    assert [await lines_of(database, b) for b in (oldest, *newer)] == [0, *[3] * len(newer)]
