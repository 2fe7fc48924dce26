"""Secrets in the database. `fill` is the only way that a value comes out."""

import asyncio
import secrets as random
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, func, select

from core.model import clock
from core.model.errors import AlreadyExists, Exhausted, InvalidRequest, NotFound
from core.secrets import model, placeholders
from core.secrets.model import Audience, Pins, Scope, Secret
from core.secrets.vault import Vault
from core.storage.database import Database
from core.storage.schema import sandboxes, secrets

T = TypeVar("T")

_column = secrets.c

# A filling may be reused for this long after it was asked for. Each change waits as long before it
# returns, so that no request which follows it gets an older value.
LEASE_SECONDS = 0.05


class Filling(NamedTuple):
    headers: dict[str, str]  # With their placeholders replaced.
    secrets: dict[str, str]  # The values that were used, by name.
    lease: float


class Secrets:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault

    async def create(
        self,
        scope: Scope,
        name: str,
        source: str | Path,
        metadata: Mapping[str, str] | None = None,
        pins: Pins | None = None,
        *,
        randomised: bool = False,
    ) -> Secret:
        """`source` is the value, or a file to read it from at each use."""
        secret_id, name, now = (
            model.ID_PREFIX + random.token_hex(12),
            model.checked_name(name),
            clock.now(),
        )
        row = {
            "id": secret_id,
            "scope": scope.key,
            "sandbox_id": scope.sandbox_id,
            "name": name,
            "version": 1,
            "created_at": now,
            "updated_at": now,
            "random_reference": placeholders.new_random_reference() if randomised else None,
            **self._content(secret_id, scope, source, metadata or {}, pins or Pins()),
        }

        def add(db: Connection) -> Any:
            if db.scalar(select(_column.id).where(_named(scope, name))):
                raise AlreadyExists(f"a secret named {name!r} already exists: update it instead")
            count = select(func.count()).where(_column.scope == scope.key)
            if db.scalar(count) == model.MAX_PER_SCOPE:
                raise Exhausted(f"there are already {model.MAX_PER_SCOPE} secrets: delete some")
            sandbox = select(sandboxes.c.id).where(sandboxes.c.id == scope.sandbox_id)
            if scope.sandbox_id and not db.scalar(sandbox):
                raise NotFound(f"there is no sandbox {scope.sandbox_id!r}")
            return db.execute(secrets.insert().returning(secrets), row).one()

        return _describe(await self._change(add))

    async def update(
        self,
        scope: Scope,
        id_or_name: str,
        source: str | Path,
        metadata: Mapping[str, str] | None = None,
        pins: Pins | None = None,
    ) -> Secret:
        """Metadata and pins that are not given stay as they are."""

        def update(db: Connection) -> Any:
            old = _describe(_find(db, scope, id_or_name))
            kept = old.metadata if metadata is None else metadata
            content = self._content(old.id, scope, source, kept, pins or old.pins)
            changes = {**content, "version": old.version + 1, "updated_at": clock.now()}
            statement = secrets.update().where(_column.id == old.id).values(changes)
            return db.execute(statement.returning(secrets)).one()

        return _describe(await self._change(update))

    async def get(self, scope: Scope, id_or_name: str) -> Secret:
        return _describe(await self._database.run(lambda db: _find(db, scope, id_or_name)))

    async def page(
        self, scope: Scope | None, after: str = "", limit: int | None = None
    ) -> list[Secret]:
        """By name. No scope means all of them, which is for the operator alone."""
        query = select(secrets).where(_column.name > after).order_by(_column.name).limit(limit)
        if scope:
            query = query.where(_column.scope == scope.key)
        return await self._database.run(lambda db: list(map(_describe, db.execute(query))))

    async def delete(self, scope: Scope, id_or_name: str) -> None:
        def delete(db: Connection) -> None:
            db.execute(secrets.delete().where(_column.id == _find(db, scope, id_or_name).id))

        await self._change(delete)

    async def fill(self, audience: Audience, host: str, headers: Mapping[str, str]) -> Filling:
        wanted = {ref for text in headers.values() for ref in placeholders.references(text)}
        distance = {scope.key: rank for rank, scope in enumerate(audience.scopes)}
        reference = func.coalesce(_column.random_reference, _column.name)
        query = select(secrets).where(_column.scope.in_(distance), reference.in_(wanted))
        rows = await self._database.run(lambda db: db.execute(query).all())
        nearest = {
            row.random_reference or row.name: row
            for row in sorted(rows, key=lambda row: distance[row.scope], reverse=True)
        }
        for header, text in headers.items():
            for ref in placeholders.references(text):
                if ref not in nearest:
                    which = "that placeholder" if ref.startswith("v2.") else f"the name {ref!a}"
                    raise NotFound(f"header {header}: no secret has {which}")
                if not (secret := _describe(nearest[ref])).pins.allow(host, header):
                    raise InvalidRequest(f"secret {secret.name!a} may not go to {host} in {header}")
        values = {ref: await self._value(row) for ref, row in nearest.items()}
        uses = (ref for text in headers.values() for ref in placeholders.references(text))
        if sum(len(values[ref]) for ref in uses) > model.MAX_PER_REQUEST:
            raise InvalidRequest("the secrets for one request are over the limit of 64 KiB")
        filled = {header: placeholders.fill(text, values) for header, text in headers.items()}
        used = {row.name: values[ref] for ref, row in nearest.items()}
        is_in_a_file = any(row.file for row in nearest.values())  # Whose writer does not wait.
        return Filling(filled, used, 0 if is_in_a_file else LEASE_SECONDS)

    async def _change(self, transaction: Callable[[Connection], T]) -> T:
        result = await self._database.run(transaction)
        await asyncio.to_thread(time.sleep, LEASE_SECONDS)  # The loop's timers may ring early.
        return result

    async def _value(self, row: Any) -> str:
        if row.file:
            value = await asyncio.to_thread(_read, Path(row.file), row.name)
        else:
            value = self._vault.open(row.sealed, row.id)
        if not placeholders.fits_in_header(value):
            raise InvalidRequest(f"secret {row.name!a} has a line break or control character")
        return value.strip(" \t")  # Or its echo, which has lost them, would escape masking.

    def _content(
        self,
        secret_id: str,
        scope: Scope,
        source: str | Path,
        metadata: Mapping[str, str],
        pins: Pins,
    ) -> dict[str, object]:
        if scope.spans_teams and not (pins.hosts and pins.headers):
            raise InvalidRequest(
                "a secret that every team can use must be pinned to a host and a header, "
                "or any tenant could send it to themselves"
            )
        model.check_metadata(metadata)
        content = {"metadata": dict(metadata), "hosts": pins.hosts, "headers": pins.headers}
        if isinstance(source, Path):
            return {**content, "sealed": None, "file": str(source)}
        model.check_value(source)
        return {**content, "sealed": self._vault.seal(source, secret_id), "file": None}


def _named(scope: Scope, id_or_name: str) -> ColumnElement[bool]:
    key = _column.id if id_or_name.startswith(model.ID_PREFIX) else _column.name
    return (_column.scope == scope.key) & (key == id_or_name.lower())


def _find(db: Connection, scope: Scope, id_or_name: str) -> Any:
    if row := db.execute(select(secrets).where(_named(scope, id_or_name))).first():
        return row
    raise NotFound(f"secret {id_or_name[:256]!r} not found")


def _describe(row: Any) -> Secret:
    pins = Pins(tuple(row.hosts), tuple(row.headers))
    basics = row.id, row.scope, row.name, row.version, row.metadata, pins, row.file
    return Secret(*basics, row.random_reference, row.created_at, row.updated_at)


def _read(file: Path, name: str) -> str:
    try:
        with file.open("rb") as opened:
            value = opened.read(model.MAX_VALUE + 3).decode("utf-8-sig").rstrip("\r\n")
    except (OSError, ValueError):  # The path is the operator's business, not the tenant's.
        raise NotFound(f"the file behind secret {name!a} cannot be read") from None
    model.check_value(value)
    return value
