"""Encrypts what the first release stored, once no process of that release is left to read it."""

import functools
import logging
import random
from collections.abc import Awaitable, Callable, Sequence

import msgspec
from sqlalchemy import Connection, select

from core.machines.checkpoints.objects import BLOBS, UPLOADS, Object, ObjectStore
from core.machines.checkpoints.shared import is_built
from core.model.errors import KeyWithdrawn, Unrestorable
from core.storage.database import Database, as_dict
from core.storage.schema import builds, object_needs, objects, sandboxes, templates
from core.teams.keyring import SERVER, Keyring

log = logging.getLogger(__name__)

INTERVAL = 5
_column = objects.c


class Encrypting:
    def __init__(
        self,
        database: Database,
        keyring: Keyring,
        records: Sequence[Callable[[], Awaitable[int]]],
        object_store: ObjectStore | None,
    ) -> None:
        """Each of `records` encrypts one kind, and returns how many it found."""
        self._database, self._keyring = database, keyring
        self._records, self._object_store = records, object_store
        self._is_done = False
        self._unreadable: set[str] = set()

    async def carry_on(self) -> None:
        """Call every `INTERVAL`. It does nothing more once it has found nothing."""
        if self._keyring.has_old_node:
            self._is_done = False
        elif not self._is_done:
            if count := sum([await seal() for seal in self._records]):
                await self._database.compact()
            if self._object_store:
                count += await self._encrypt_objects(self._object_store)
            if count:
                log.info("Encrypted %d records and objects of an earlier release.", count)
            self._is_done = not count

    async def _encrypt_objects(self, object_store: ObjectStore) -> int:
        query = select(_column.key).where(_column.sealed.is_(None), _column.sha256.is_not(None))
        keys = set(await self._database.read(lambda db: db.scalars(query).all())) - self._unreadable
        for key in random.sample(list(keys), len(keys)):  # So that the nodes share the work.
            if found := await self._database.read(functools.partial(_plain, key=key)):
                try:
                    await object_store.encrypt(*found)
                except (Unrestorable, KeyWithdrawn) as error:
                    log.warning("The object %s cannot be encrypted: %s.", key, error)
                    self._unreadable.add(key)
        return len(keys)


def _plain(db: Connection, key: str) -> tuple[Object, str] | None:
    """Returns the object and its owner, if it is still plain."""
    query = select(objects).where(_column.key == key, _column.sealed.is_(None))
    if (row := db.execute(query).first()) is None:
        return None
    if row.kind == UPLOADS:
        owners = {row.name.partition("_")[0]}
    elif row.kind != BLOBS:
        owners = _owners(db, [key])
    else:
        users = db.scalars(select(object_needs.c.key).where(object_needs.c.needs == key)).all()
        owners = _owners(db, users) if is_built(row.name) else set()
    return msgspec.convert(as_dict(row), Object), owners.pop() if len(owners) == 1 else SERVER


def _owners(db: Connection, keys: Sequence[str]) -> set[str]:
    built = builds.c.id.in_(select(_column.name).where(_column.key.in_(keys)))
    return {
        *db.scalars(select(sandboxes.c.team_id).where(sandboxes.c.stored.in_(keys))),
        *db.scalars(select(templates.c.team_id).join(builds).where(built)),
    }
