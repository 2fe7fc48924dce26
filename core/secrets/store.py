"""Keeps secrets in the database. `fill` is the only method that returns their values."""

import asyncio
import contextlib
import secrets as random
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, func, select

from core.model import clock
from core.model.errors import (
    AlreadyExists,
    Conflict,
    Exhausted,
    InvalidRequest,
    KeyWithdrawn,
    NotFound,
)
from core.secrets import model, placeholders, vault
from core.secrets.model import Audience, Content, Filled, Pins, Scope, Secret
from core.storage.database import Database, scalar
from core.storage.schema import sandboxes, secrets
from core.teams.keyring import SERVER, Keyring

T = TypeVar("T")

_column = secrets.c

# The gateway may reuse filled headers for this long after it asked for them. Each change waits as
# long before it returns, so that no later request gets the old value.
LEASE_SECONDS = 0.05


class Secrets:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database, self._keyring = database, keyring

    async def create(self, scope: Scope, name: str, content: Content) -> Secret:
        secret_id, now = model.ID_PREFIX + random.token_hex(12), clock.now()
        name = model.checked_name(name)
        row = {
            "id": secret_id,
            "scope": scope.key,
            "sandbox_id": scope.sandbox_id,
            "name": name,
            "version": 1,
            "created_at": now,
            "updated_at": now,
            "random_reference": placeholders.new_random_reference() if content.randomised else None,
            **_settings(scope, content, {}, Pins()),
            **await self._source(secret_id, scope.key, content.source),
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

    async def update(self, scope: Scope, id_or_name: str, content: Content) -> Secret:
        secret_id = (await self.get(scope, id_or_name)).id
        source = await self._source(secret_id, scope.key, content.source)

        def update(db: Connection) -> Any:
            old = _describe(_find(db, scope, secret_id))
            if content.randomised and not old.random_reference:
                raise Conflict("a secret's placeholder cannot change: delete it, and set it again")
            changes = _settings(scope, content, old.metadata, old.pins) | source
            changes |= {"version": old.version + 1, "updated_at": clock.now()}
            statement = secrets.update().where(_column.id == old.id).values(changes)
            return db.execute(statement.returning(secrets)).one()

        return _describe(await self._change(update))

    async def put(self, scope: Scope, name: str, content: Content) -> Secret:
        """Updates a secret, or creates it if it is new."""
        try:
            return await self.update(scope, name, content)
        except NotFound:
            return await self.create(scope, name, content)

    async def get(self, scope: Scope, id_or_name: str) -> Secret:
        return _describe(await self._database.read(lambda db: _find(db, scope, id_or_name)))

    async def page(
        self, scope: Scope | None, after: str = "", limit: int | None = None, containing: str = ""
    ) -> list[Secret]:
        """Lists secrets by name. A scope of None means every scope, which is for the operator."""
        query = select(secrets).where(_column.name > after).order_by(_column.name).limit(limit)
        if scope:
            query = query.where(_column.scope == scope.key)
        if containing:
            query = query.where(_column.name.contains(containing.lower(), autoescape=True))
        return await self._database.read(lambda db: list(map(_describe, db.execute(query))))

    async def delete(self, scope: Scope, id_or_name: str) -> None:
        def delete(db: Connection) -> None:
            db.execute(secrets.delete().where(_column.id == _find(db, scope, id_or_name).id))

        await self._change(delete)

    async def fill(
        self, audience: Audience, host: str, headers: Mapping[str, str], tokens: Mapping[str, str]
    ) -> Filled:
        """Replaces the placeholders in headers for `host`. The narrowest scope's secret wins."""
        uses = [ref for text in headers.values() for ref in placeholders.references(text)]
        distance = {scope.key: rank for rank, scope in enumerate(audience.scopes)}
        reference = func.coalesce(_column.random_reference, _column.name)
        query = select(secrets).where(_column.scope.in_(distance), reference.in_(set(uses)))
        rows = await self._database.read(lambda db: db.execute(query).all())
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
        if sum(len(values[ref]) for ref in uses) > model.MAX_PER_REQUEST:
            raise InvalidRequest("the secrets for one request are over the limit of 64 KiB")
        filled = {name: placeholders.fill(text, values, tokens) for name, text in headers.items()}
        used = {row.name: values[ref] for ref, row in nearest.items()}
        used |= {f"identity.tokens.{name}": token for name, token in tokens.items()}
        # Whoever rewrites a file does not wait for a lease to end, so its value gets none.
        is_in_a_file = any(row.file for row in nearest.values())
        return Filled(filled, used, 0 if is_in_a_file else LEASE_SECONDS)

    async def seal_the_plain(self) -> int:
        """Moves the first release's secrets under their owners' data keys. Returns how many."""

        async def seal(row: Any) -> None:
            value = await vault.unseal(self._keyring, row.id, None, row.sealed)
            source = await self._source(row.id, row.scope, value)
            same = (_column.id == row.id) & (_column.version == row.version)
            await self._database.run(lambda db: db.execute(secrets.update().where(same), source))

        query = select(secrets).where(_column.key_id.is_(None), _column.sealed.is_not(None))
        for row in (rows := await self._database.read(lambda db: db.execute(query).all())):
            with contextlib.suppress(KeyWithdrawn):
                await seal(row)
        return len(rows)

    async def _change(self, transaction: Callable[[Connection], T]) -> T:
        result = await self._database.run(transaction)
        await asyncio.to_thread(time.sleep, LEASE_SECONDS)  # The loop's timers may fire early.
        return result

    async def _value(self, row: Any) -> str:
        if row.file:
            value = await asyncio.to_thread(_read, Path(row.file), row.name)
        else:
            value = await vault.unseal(self._keyring, row.id, row.key_id, row.sealed)
        if not placeholders.fits_in_header(value):
            raise InvalidRequest(f"secret {row.name!a} has a line break or control character")
        # HTTP drops the spaces around a value, and an echo without them would escape masking.
        return value.strip(" \t")

    async def _source(self, secret_id: str, scope: str, source: str | Path) -> dict[str, object]:
        """Returns the columns that say what the value is."""
        if isinstance(source, Path):
            return {"key_id": None, "sealed": None, "file": str(source)}
        model.check_value(source)
        kind, _, name = scope.split()[0].partition(":")
        owner = name if kind == "team" else SERVER
        if kind == "sandbox":
            team = select(sandboxes.c.team_id).where(sandboxes.c.id == name)
            owner = await scalar(self._database, team) or SERVER
        return await vault.seal(self._keyring, owner, secret_id, source) | {"file": None}


def _settings(
    scope: Scope, new: Content, metadata: Mapping[str, str], pins: Pins
) -> dict[str, object]:
    """Returns the other columns. `metadata` and `pins` apply where `new` leaves them out."""
    metadata = metadata if new.metadata is None else new.metadata
    hosts = pins.hosts if new.hosts is None else new.hosts
    pins = Pins.of(hosts, pins.headers if new.headers is None else new.headers)
    if scope.spans_teams and not (pins.hosts and pins.headers):
        raise InvalidRequest(
            "a secret that every team can use must be pinned to a host and a header, "
            "or any tenant could send it to themselves"
        )
    model.check_metadata(metadata)
    return {"metadata": dict(metadata), "hosts": pins.hosts, "headers": pins.headers}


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
