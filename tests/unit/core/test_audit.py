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
    assert [line.decision.time for line in await log.read(noisy, None, 0)] == [27, 28, 29]
