"""Which objects leave the bucket."""

import asyncio
import dataclasses

import pytest
import sqlalchemy
from hypothesis import given
from hypothesis import strategies as st

from core.machines.checkpoints.objects import BLOBS, Objects
from core.model.checkpoint_id import CheckpointKind
from core.model.errors import Unavailable
from core.model.sandbox import Size
from core.sandboxes.records import Records
from core.storage import schema
from core.storage.bucket import Written
from core.templates.model import Build, Status
from core.templates.registry import Registry
from tests.harness.records import StoppedClock, new_team, sandbox, shares_fixtures

HOUR = 3600
KEYS = sqlalchemy.select(schema.objects.c.key)
holds = st.sampled_from([0, 2 * HOUR])
reasons = st.sampled_from(
    [None, "sandbox", "uploading", Status.READY, Status.BUILDING, Status.ERROR]
)


async def collect(objects, clock, hours):
    async def doom(seconds):
        clock.seconds = seconds
        return await objects.doom()

    collected = set()
    while keys := await doom(StoppedClock.seconds + hours * HOUR):
        assert set(await doom(0)) == set(keys)  # Until they are known to be deleted.
        await objects.forget(keys)
        collected.update(keys)
    return collected


async def put(objects, kind, name, hold, needs=()):
    await objects.finish(
        key := await objects.begin(kind, name, None, needs), Written("sha256", 1), hold
    )
    return key


@shares_fixtures
@given(
    blob_holds=st.tuples(holds, holds, holds),
    checkpoints=st.lists(st.tuples(reasons, holds, st.sets(st.integers(0, 2))), max_size=4),
)
def test_all_that_nothing_needs_or_holds_goes_and_nothing_else(
    database, keyring, blob_holds, checkpoints
):
    async def check():
        objects, team = Objects(database, clock := StoppedClock()), await new_team(database)
        blobs = [await put(objects, BLOBS, "blob", hold) for hold in blob_holds]
        made, kept = set(blobs), {key for key, hold in zip(blobs, blob_holds, strict=True) if hold}
        for reason, hold, indices in checkpoints:
            needs, build = [blobs[index] for index in indices], Build(Size(1, 128, 64))
            made.add(key := await objects.begin(CheckpointKind.BUILDS, build.id, None, needs))
            if reason != "uploading":
                await objects.finish(key, Written("sha256", 1), hold)
            if reason == "sandbox":
                await Records(database, keyring).add(dataclasses.replace(sandbox(team), stored=key))
            elif isinstance(reason, Status):
                await Registry(database, keyring).add(
                    team, None, [], dataclasses.replace(build, status=reason)
                )
            if hold or reason not in (None, Status.ERROR):
                kept |= {key, *needs}
        assert await collect(objects, clock, hours=1) == made - kept
        assert made & set(await database.run(lambda db: db.scalars(KEYS).all())) == kept

    asyncio.run(check())


async def test_an_upload_that_never_ends_is_not_found_and_cannot_come_back(database):
    objects = Objects(database, clock := StoppedClock())
    key = await objects.begin(BLOBS, "blob", None, ())
    assert await objects.find(BLOBS, "blob") is await objects.get(key) is None
    assert await collect(objects, clock, hours=7) == {key}
    with pytest.raises(Unavailable):
        await objects.finish(key, Written("sha256", 1), HOUR)


async def test_a_use_keeps_a_blob_for_longer(database):
    objects = Objects(database, clock := StoppedClock())
    key = await put(objects, BLOBS, "blob", 0)
    assert (await objects.find(BLOBS, "blob", 2 * HOUR)).key == key
    assert await collect(objects, clock, hours=1) == set()
    assert await collect(objects, clock, hours=3) == {key}
