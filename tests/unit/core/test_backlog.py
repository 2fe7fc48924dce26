"""Each row of a log is written once, or is counted, whatever fails."""

import asyncio
import contextlib
import shutil
import subprocess

import pytest
from prometheus_client import REGISTRY
from sqlalchemy import select, text

from core.model.errors import Unavailable
from core.storage import backlog
from core.storage.backlog import Backlog
from core.storage.schema import sandbox_logs
from core.teams.store import Teams


class Log:
    """A backlog on the sandboxes' table, whose writes can be made to fail."""

    def __init__(self, database, team_id):
        self.database, self.team_id, self.is_broken = database, team_id, False
        self.backlog = Backlog(database, "sandbox", self.write, self.describe_gap)

    def write(self, db, rows):
        db.execute(text("SELECT * FROM no_such_table") if self.is_broken else text("SELECT 1"))
        db.execute(sandbox_logs.insert(), rows)

    def describe_gap(self, first, count, reason):
        return {**first, "level": 0, "message": f"{count} missing: {reason}"}

    def add(self, key, *messages, level=0):
        common = {"team_id": self.team_id, "sandbox_id": key, "time": 0, "level": level}
        self.backlog.add([{**common, "message": str(each)} for each in messages], key)

    async def written(self, key):
        query = select(sandbox_logs.c.message).where(sandbox_logs.c.sandbox_id == key)
        return await self.database.run(lambda db: list(db.scalars(query.order_by("id"))))

    async def successor(self, directory):
        following = Log(self.database, self.team_id)
        await following.backlog.open(directory, None)
        await following.backlog.close()
        return following


@pytest.fixture
async def log(database):
    await (teams := Teams(database)).create_key("team")
    return Log(database, await teams.id_of("team"))


def missing_so_far():
    return REGISTRY.get_sample_value("space_records_missing_total", {"log": "sandbox"})


async def test_rows_outlast_any_error_of_the_database(log):
    log.is_broken = True
    log.add("a", "first")
    with pytest.raises(Unavailable):
        await log.backlog.flush()
    log.is_broken = False
    log.add("a", "second")
    await log.backlog.flush()
    assert await log.written("a") == ["first", "second"]


@pytest.mark.parametrize("level", [None, 2**63], ids=["null", "too large"])
async def test_a_row_that_the_database_refuses_is_counted_and_holds_up_no_other(log, level):
    before = missing_so_far()
    log.add("a", "before")
    log.add("a", "bad", level=level)
    log.add("a", "after")
    await log.backlog.flush()
    assert await log.written("a") == ["before", f"1 missing: {backlog.REFUSED}", "after"]
    assert missing_so_far() - before == 1


async def test_past_the_bound_a_flood_is_counted_and_a_quiet_key_loses_nothing(
    log, monkeypatch, tmp_path
):
    monkeypatch.setattr(backlog, "MAX_BYTES", 20_000)
    monkeypatch.setattr(backlog, "GUARANTEED_BYTES", 2000)
    await log.backlog.open(tmp_path / "backlog", None)
    before = missing_so_far()
    for number in range(500):
        log.add("flood", number)
    log.add("quiet", "kept")
    await log.backlog.save()
    await log.successor(tmp_path / "backlog")
    *kept, gap = await log.written("flood")
    assert kept == [str(number) for number in range(len(kept))]
    assert gap == f"{500 - len(kept)} missing: {backlog.OVERFLOW}"
    assert missing_so_far() - before == 500 - len(kept)
    assert await log.written("quiet") == ["kept"]


async def test_one_key_is_flushed_without_the_others(log):
    log.add("flood", *range(1000))
    log.add("quiet", "own")
    await log.backlog.flush("quiet")
    assert (await log.written("quiet"), await log.written("flood")) == (["own"], [])


async def test_a_flush_that_is_cancelled_neither_loses_nor_repeats(log):
    for turns in range(12):
        log.add("a", turns)
        flushing = asyncio.create_task(log.backlog.flush())
        for _ in range(turns):
            await asyncio.sleep(0)
        flushing.cancel()
        await log.backlog.flush()
    assert await log.written("a") == [str(turns) for turns in range(12)]


@pytest.mark.parametrize("end", [b"", b"\0\0\1\0torn", bytes(100)], ids=["whole", "torn", "zeros"])
async def test_a_server_that_dies_just_after_a_commit_repeats_nothing(log, tmp_path, end):
    live, left = tmp_path / "live", tmp_path / "left"
    await log.backlog.open(live, None)
    log.add("a", "long written")
    await log.backlog.flush()
    log.add("a", "just written")
    log.add("b", "waiting")
    await log.backlog.save()
    shutil.copytree(live, left)
    await log.backlog.flush("a")
    with (left / "sandbox").open("ab") as file:
        file.write(end)
    for _ in range(2):
        await log.successor(left)
        assert await log.written("a") == ["long written", "just written"]
        assert await log.written("b") == ["waiting"]


async def test_the_file_does_not_grow_with_what_is_written(log, tmp_path):
    await log.backlog.open(tmp_path / "backlog", None)
    for _ in range(8):
        log.add("a", "x" * 400_000)
        await log.backlog.flush()
    assert (tmp_path / "backlog/sandbox").stat().st_size < 1.5 * 2**20


@contextlib.contextmanager
def small_disk(path):
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "none", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", path], check=True)


async def test_a_full_disk_loses_and_repeats_nothing(log, tmp_path):
    with small_disk(tmp_path / "small") as disk:
        await log.backlog.open(disk, None)
        messages = ["fits", "x" * 100_000, "last"]
        for message in messages[:2]:
            log.add("a", message)
            await log.backlog.save()
        await log.backlog.flush()
        log.add("a", messages[2])
        await log.backlog.flush()
        await log.successor(disk)
    assert await log.written("a") == messages
