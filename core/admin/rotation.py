"""Replacing keys while the servers run. Each operation can be repeated if it is interrupted."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, select
from sqlalchemy.exc import IntegrityError

from core.admin import keys
from core.host import files
from core.model.errors import Busy, Conflict, InvalidRequest, KeyWithdrawn
from core.model.settings import MIN_CLUSTER_KEY, Settings, required
from core.storage import cipher, schema
from core.storage.data_dir import DataDir, load_keys
from core.storage.database import Database
from core.teams import credentials
from core.teams.keyring import Key, Keyring, Purpose, fingerprint

_SEALED = (
    *(schema.sandbox_variables, schema.build_variables),
    *(schema.secrets, schema.objects, schema.sandbox_logs),
    *(schema.webhooks, schema.webhook_attempts),
)
_ROWS_AT_ONCE = 20
_UNTIL_ALL_HAVE_HEARD = 2 * credentials.INTERVAL


@dataclasses.dataclass(frozen=True)
class Rotation:
    _settings: Settings
    _database: Database
    _keyring: Keyring

    async def add_signing_key(self, purpose: Purpose) -> None:
        """For access tokens or identity tokens. Those that are already signed keep working."""
        self._check_upgraded()
        await self._keyring.add(purpose, only_first=True)  # Identity's is made at its first use.
        await self._keyring.add(purpose)

    async def retire_signing_keys(self, purpose: Purpose) -> None:
        if not (older := self._keyring.series(purpose)[:-1]):
            raise Conflict(f"There is only one {purpose.removesuffix('s')} key. Rotate it first.")
        await self._keyring.remove(older)

    async def replace(self, purpose: Purpose) -> None:
        """For the operator's key, or the one for metrics. The old one stops working."""
        self._check_upgraded()
        if purpose is Purpose.OPERATOR and self._settings.operator_key:
            raise Conflict("The operator's key is set by --operator-key. Change it there.")
        await self._keyring.add(purpose)
        await self._keyring.remove(self._keyring.series(purpose)[:-1])

    async def replace_data_key(self, team_id: str, kms_key: str | None) -> None:
        for key in self._keyring.series(Purpose.DATA, team_id):
            await self._keyring.unlock(key)  # Or what it seals could never be moved.
        await self._replace_data_keys({team_id: kms_key})

    async def replace_encryption_keys(self) -> list[str]:
        """Replaces the root key and every data key. Returns the teams whose keys are withdrawn."""
        self._check_upgraded()
        if not self._settings.database_url:
            await self._keyring.renew_root(self._new_master)
        elif len(self._keyring.owners(Purpose.ROOT)) > 1:
            raise Conflict("The cluster has two keys. Retire the old one, which does this too.")
        else:
            await self._keyring.renew_root(self._own_master)
        return await self._replace_all_data_keys()

    async def add_cluster_key(self, new: str) -> None:
        self._check_upgraded()
        if not self._settings.database_url:
            raise Conflict("This server is not part of a cluster.")
        if len(new) < MIN_CLUSTER_KEY:
            raise InvalidRequest(f"A cluster key takes {MIN_CLUSTER_KEY} characters.")
        await self._keyring.accept(keys.master_of(new), keys.derive(new, "links"))

    async def retire_cluster_keys(self) -> list[str]:
        """Keeps only this process's cluster key, and replaces all that the others could open."""
        if not self._settings.database_url:
            raise Conflict("This server is not part of a cluster.")
        await self._keyring.renew_root(self._own_master)
        for purpose in (Purpose.TOKENS, Purpose.IDENTITY):
            await self._keyring.add(purpose)
        withdrawn = await self._replace_all_data_keys()
        if not self._settings.operator_key:
            await self.replace(Purpose.OPERATOR)
        return withdrawn

    def _check_upgraded(self) -> None:
        if self._keyring.has_old_node:
            raise Conflict("A node still runs the first release. Finish the upgrade first.")

    def _new_master(self, _: Connection) -> bytes:
        """The file keeps its old keys, so it opens the records whether or not they are changed."""
        known = load_keys(file := DataDir(self._settings.data_dir).secret_keys)
        master = known[max(known) + 1] = cipher.new_key()
        files.write(file, msgspec.json.encode(known))
        return master

    def _own_master(self, db: Connection) -> bytes:
        master = keys.master_of(required(self._settings, "cluster_key"))
        column, nodes = schema.server_keys.c, schema.nodes.c
        accepted = select(column.owner).where(column.purpose == Purpose.ROOT)
        if db.scalar(accepted.order_by(column.created_at.desc())) != fingerprint(master):
            raise Conflict("This process still has the old cluster key. Give it the new one.")
        has_another = nodes.cluster_key.is_distinct_from(fingerprint(master))
        if names := db.scalars(select(nodes.name).where(has_another)).all():
            raise Conflict(f"These nodes still have the old cluster key: {', '.join(names)}.")
        return master

    async def _replace_all_data_keys(self) -> list[str]:
        keyring, kept = self._keyring, {}
        for owner in (owners := keyring.owners(Purpose.DATA)):
            with contextlib.suppress(KeyWithdrawn):
                for key in (series := keyring.series(Purpose.DATA, owner)):
                    await keyring.unlock(key)
                kept[owner] = series[-1].kms_key
        await self._replace_data_keys(kept)
        return [owner for owner in owners if owner not in kept]

    async def _replace_data_keys(self, kms_keys: Mapping[str, str | None]) -> None:
        self._check_upgraded()
        old = [key for owner in kms_keys for key in self._keyring.series(Purpose.DATA, owner)]
        for owner, kms_key in kms_keys.items():
            await self._keyring.add(Purpose.DATA, owner, kms_key)
        for _ in range(3 if old else 0):
            await asyncio.sleep(_UNTIL_ALL_HAVE_HEARD)
            for key in old:
                for table in _SEALED:
                    await self._reseal(table, key)
            with contextlib.suppress(IntegrityError):  # A slow writer has used an old key.
                await self._keyring.remove(old)
                return await self._database.empty_the_log()
        if old:
            raise Busy("A server is still using an old data key")
        return None

    async def _reseal(self, table: Table, old: Key) -> None:
        (name,), column = table.primary_key, table.c
        query = select(name, column.sealed).where(column.key_id == old.id).limit(_ROWS_AT_ONCE)

        async def move(rows: Any) -> None:
            changes = []
            for row_id, sealed in rows:
                new = await self._keyring.seal(old.owner, await self._keyring.open(old.id, sealed))
                same = (name == row_id) & (column.sealed == sealed)
                changes.append(table.update().where(same).values(new._asdict()))
            await self._database.run(lambda db: [db.execute(each).rowcount for each in changes])

        while rows := await self._database.read(lambda db: db.execute(query).all()):
            await move(rows)
