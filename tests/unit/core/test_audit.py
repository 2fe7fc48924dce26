import contextlib

import pytest
from sqlalchemy import text

from core.attachments.egress import audit
from core.attachments.egress.audit import AuditLog, Wanted
from core.attachments.egress.control import Decision, Delivery
from core.attachments.egress.gateway.tenant import RECORD_BURST, RECORDS_PER_SECOND
from core.model.errors import Unavailable
from core.storage.postgres import Postgres
from core.teams.store import Teams
from tests.harness import stores


async def test_retention_is_by_age_and_by_count_for_each_team(database):
    teams, log = Teams(database), AuditLog(database)
    for name in ("quiet", "noisy"):
        await teams.create_key(name)
    quiet, noisy = await teams.id_of("quiet"), await teams.id_of("noisy")
    for team, times in ((quiet, (1, 10)), (noisy, range(10, 30))):
        decisions = [Decision(time, "id", "dns", "allowed", "") for time in times]
        await log.add([Delivery(team, team, "id", decisions)])
    await log.flush()
    await log.prune(before=5, keep_per_team=3)
    assert [line.decision.time for line in await log.read(quiet, None, 0)] == [10]
    left = [(line.decision.time, line.decision.missing) for line in await log.read(noisy, None, 0)]
    assert left == [(26, 17), (27, None), (28, None), (29, None)]


@pytest.mark.parametrize("newest_first", [False, True])
async def test_a_search_goes_through_the_log_a_part_at_a_time(database, monkeypatch, newest_first):
    monkeypatch.setattr(audit, "MAX_SEARCHED", 4)
    teams, log = Teams(database), AuditLog(database)
    decisions = [
        Decision(n, "id", "dns", "allowed" if n % 2 else "refused", "", f"host_{n % 5}.test")
        for n in range(11)
    ]
    decisions.append(Decision.gap(11, "id", "too fast", {"refused": 1}))
    for name in ("other", "own"):
        await teams.create_key(name)
        await log.add([Delivery(name, team := await teams.id_of(name), "id", decisions)])
    await log.flush()

    async def times(text, *verdicts):
        found, after, wanted = [], None, Wanted(text, verdicts)
        for _ in range(4):
            lines, after = await log.search(team, None, after, 9, wanted, newest_first=newest_first)
            found += [line.decision.time for line in lines]
        assert after is None
        return found[::-1] if newest_first else found

    assert await times("HOST_0") == [0, 5, 10, 11]
    assert await times("host_0", "refused") == [0, 10]
    assert await times("", "allowed") == [1, 3, 5, 7, 9]
    assert await times("h_st") == await times("%") == [11]


async def test_a_flood_cannot_push_records_out_without_a_trace(database):
    await (teams := Teams(database)).create_key("team")
    team, log, made = await teams.id_of("team"), AuditLog(database), {"early": 0, "flood": 0}
    for turn, (sandbox_id, count) in enumerate([("early", 4), *[("flood", 7)] * 3]):
        decisions = [Decision(10, sandbox_id, "dns", "allowed", "")] * count
        decisions.append(Decision.gap(10, sandbox_id, "too fast", {"refused": 100}))
        made[sandbox_id] += count + 100
        await log.add([Delivery(str(turn), team, sandbox_id, decisions)])
        await log.flush()
        for _ in range(2):
            await log.prune(before=5, keep_per_team=5)
        for each, expected in made.items():
            lines = await log.read(team, each, 0)
            assert sum(line.decision.missing or 1 for line in lines) == expected
    assert len(await log.read(team, None, 0)) == 5 + len(made)
    await log.prune(before=11, keep_per_team=5)
    assert await log.read(team, None, 0) == []


@pytest.mark.slow
@pytest.mark.timeout(1800)
async def test_three_minutes_of_a_dozen_floods_outlast_an_outage_and_a_restart(outside, tmp_path):
    each = RECORD_BURST + 180 * RECORDS_PER_SECOND
    decision = "tls", "allowed", "allow api.example.com", "api.example.com", "203.0.113.200", 443
    with stores.postgres(outside) as server:
        with contextlib.closing(Postgres(url := server.new_database())) as database:
            await (teams := Teams(database)).create_key("team")
            team, log = await teams.id_of("team"), AuditLog(database)
            await log.open(tmp_path, "node")
            server.stop()
            for first in range(0, each, RECORDS_PER_SECOND // 5):
                times = range(2**41 + first, 2**41 + first + RECORDS_PER_SECOND // 5)
                await log.add(
                    [
                        Delivery(
                            f"{box}{first}", team, box, [Decision(t, box, *decision) for t in times]
                        )
                        for box in (letter * 21 for letter in "abcdefghijkl")
                    ]
                )
            with pytest.raises(Unavailable):
                await log.flush()
            await log.close()
        server.start()
        with contextlib.closing(Postgres(url)) as database:
            await (log := AuditLog(database)).open(tmp_path, "node")
            await log.flush()
            counts = "SELECT count(*), count(DISTINCT time) FROM egress_audit GROUP BY sandbox_id"
            assert (
                await database.run(lambda db: db.execute(text(counts)).all()) == [(each, each)] * 12
            )
