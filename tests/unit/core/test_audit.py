from core.egress.audit import AuditLog
from core.egress.control import Decision, Delivery
from core.teams import Teams, new_key


async def test_retention_is_by_age_and_by_count_for_each_team(database):
    teams, log = Teams(database), AuditLog(database)
    for name in ("quiet", "noisy"):
        await teams.add_key(name, new_key())
    quiet, noisy = await teams.id_of("quiet"), await teams.id_of("noisy")
    for team, times in ((quiet, (1, 10)), (noisy, range(10, 30))):
        decisions = [Decision(time, "id", "dns", "allowed", "") for time in times]
        await log.add([Delivery(team, team, "id", decisions)])
    await log.flush()
    await log.prune(before=5, keep_per_team=3)
    assert [line.decision.time for line in await log.read(quiet, None, 0)] == [10]
    left = [(line.decision.time, line.decision.missing) for line in await log.read(noisy, None, 0)]
    assert left == [(26, 17), (27, None), (28, None), (29, None)]


async def test_a_flood_cannot_push_records_out_without_a_trace(database):
    await (teams := Teams(database)).add_key("team", new_key())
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
