"""Teams, their API keys and their quotas. The database holds only the hash of a key."""

import asyncio
import dataclasses
import hashlib
import re
import secrets
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
from sqlalchemy import Connection, select

from core.host import files
from core.model import clock
from core.model.errors import AlreadyExists, Conflict, InvalidRequest, NotFound
from core.storage import facts
from core.storage.database import Database, as_dict, scalar
from core.storage.schema import api_keys, teams
from core.teams import quotas
from core.teams.quotas import Quota

T = TypeVar("T")

DEFAULT_TEAM = "default"
MAX_KEYS = 1000  # Of one team.

_KEYS = select(api_keys, teams.c.name.label("team")).join(teams)


@dataclasses.dataclass(frozen=True)
class Team:
    id: str
    name: str
    quota: Quota
    shared_tokens: bool
    is_deleted: bool


@dataclasses.dataclass(frozen=True)
class KeyInfo:
    id: str
    team_id: str
    team: str
    hint: str
    created_at: int
    label: str = ""
    read_only: bool = False
    expires_at: int | None = None
    last_used_at: int | None = None


def new_key(seed: bytes | None = None) -> str:
    return "e2b_" + (seed or secrets.token_bytes(20))[:20].hex()  # Some SDKs refuse another form.


def hash_of(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()  # 160 random bits need no slow hash.


class Teams:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self) -> list[Team]:
        """In the order of their names. It includes those that are still being deleted."""
        return await self._database.read(_teams)

    async def names(self) -> dict[str, str]:
        """Returns each team's name, by its id."""
        return {team.id: team.name for team in await self.all()}

    async def id_of(self, name: str) -> str:
        return await self._database.read(lambda db: _id_of(db, name))

    async def create(self, name: str) -> None:
        def create(db: Connection) -> None:
            if db.scalar(select(teams.c.id).where(teams.c.name == name)):
                raise AlreadyExists(f"There is a team {name!r} already.")
            _ensure(db, name)

        await self._change(create)

    async def ensure(self, name: str) -> str:
        """Returns the id of the team of that name, and makes the team if it is new."""
        return await self._change(lambda db: _ensure(db, name))

    async def begin_to_delete(self, name: str) -> None:
        """Revokes the team's keys. A server's job then removes all that it owns."""
        if name == DEFAULT_TEAM:
            raise Conflict("The operator's key acts for that team, so it stays. Revoke its keys.")

        def delete(db: Connection) -> None:
            team_id = _id_of(db, name)
            db.execute(api_keys.delete().where(api_keys.c.team_id == team_id))
            statement = teams.update().where(teams.c.id == team_id)
            db.execute(statement.values(is_deleted=True, shared_tokens=False))

        await self._change(delete)

    async def make_first_key(self, file: Path) -> bool:
        """Gives a new server a team and a key, and returns True. Only this key is in a file too."""
        if is_new := await scalar(self._database, select(teams.c.id)) is None:
            key = new_key()
            await asyncio.to_thread(files.write, file, key.encode())
            await self.add_first_key(key)
        return is_new

    async def add_first_key(self, key: str) -> None:
        """Makes the default team with this key, unless there is a team already."""

        def add(db: Connection) -> None:
            if db.scalar(select(teams.c.id)) is None:
                _add_key(db, DEFAULT_TEAM, key, label="The first key")
                facts.note_new_keys(db)

        await self._database.run(add)

    async def first_key(self, source: Path | str) -> str | None:
        """Takes the first key or its file, and returns the key if it exists and still works."""
        try:
            key = await asyncio.to_thread(source.read_text) if isinstance(source, Path) else source
        except FileNotFoundError:
            return None
        known = select(api_keys.c.id).where(api_keys.c.sha256 == hash_of(key))
        return key if await scalar(self._database, known) else None

    async def create_key(
        self, team: str, label: str = "", expires_at: int | None = None, *, read_only: bool = False
    ) -> tuple[str, KeyInfo]:
        """Makes a key for the team of that name, and makes the team too if it is new."""
        if not label.isprintable():
            raise InvalidRequest("A key's label is one line of text, with no control characters.")
        key = new_key()
        return key, await self._change(
            lambda db: _add_key(db, team, key, label, expires_at, read_only)
        )

    async def keys(self) -> list[KeyInfo]:
        return list((await self._database.read(everything))[1].values())

    async def revoke(self, key_id: str) -> KeyInfo:
        def revoke(db: Connection) -> KeyInfo:
            if not (row := db.execute(_KEYS.where(api_keys.c.id == key_id)).first()):
                # It is not quoted, since it may be the key itself.
                raise NotFound("No key has that id. `space keys list` shows the ids.")
            db.execute(api_keys.delete().where(api_keys.c.id == key_id))
            # Any of the tokens that name no key may have been given to this one.
            db.execute(teams.update().where(teams.c.id == row.team_id).values(shared_tokens=False))
            return msgspec.convert(as_dict(row), KeyInfo)

        return await self._change(revoke)

    async def change_quota(self, team: str, limits: Mapping[str, int | None]) -> Quota:
        """Changes only the limits that are named. A team keeps what it has beyond a new limit."""

        def change(db: Connection) -> Quota:
            quota = msgspec.structs.replace(quotas.of(db, team_id := _id_of(db, team)), **limits)
            statement = teams.update().where(teams.c.id == team_id)
            db.execute(statement.values(quota=msgspec.to_builtins(quota)))
            return quota

        return await self._change(change)

    async def _change(self, change: Callable[[Connection], T]) -> T:
        def noted(db: Connection) -> T:
            facts.note_new_keys(db)
            return change(db)

        return await self._database.run(noted)


def everything(db: Connection) -> tuple[list[Team], dict[str, KeyInfo]]:
    """Returns the teams, and their keys by their hashes."""
    rows = db.execute(_KEYS.order_by(teams.c.name, api_keys.c.created_at))
    keys = {row.sha256: msgspec.convert(as_dict(row), KeyInfo) for row in rows}
    return _teams(db), keys


def note_uses(db: Connection, times: Mapping[str, int]) -> None:
    for key_id, time in times.items():
        db.execute(api_keys.update().where(api_keys.c.id == key_id).values(last_used_at=time))


def _teams(db: Connection) -> list[Team]:
    found = (msgspec.convert(as_dict(row), Team) for row in db.execute(select(teams)))
    return sorted(found, key=lambda team: team.name)


def _id_of(db: Connection, name: str) -> str:
    query = select(teams.c.id).where(teams.c.name == name, ~teams.c.is_deleted)
    if team_id := db.scalar(query):
        return str(team_id)
    raise NotFound(f"There is no team {name[:100]!r}. `space teams list` shows the teams.")


def _add_key(
    db: Connection,
    team: str,
    key: str,
    label: str,
    expires_at: int | None = None,
    read_only: bool = False,
) -> KeyInfo:
    team_id, hint = _ensure(db, team), f"{key[:6]}...{key[-4:]}"
    if db.scalar(select(api_keys.c.id).where(api_keys.c.team_id == team_id).offset(MAX_KEYS - 1)):
        raise Conflict(f"A team may have {MAX_KEYS} keys. Revoke those that have expired.")
    basics = f"key_{secrets.token_hex(6)}", team_id, team, hint, clock.now()
    row = dataclasses.asdict(info := KeyInfo(*basics, label, read_only, expires_at))
    del row["team"]
    db.execute(api_keys.insert().values(**row, sha256=hash_of(key)))
    return info


def _ensure(db: Connection, name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,62}", name):
        raise InvalidRequest("A team's name is 1 to 63 lower-case letters, digits, - and _.")
    if (row := db.execute(select(teams).where(teams.c.name == name)).first()) is None:
        team_id = str(uuid.uuid4())
        db.execute(teams.insert().values(id=team_id, name=name, shared_tokens=False))
        return team_id
    if row.is_deleted:
        raise Conflict(f"The team {name!r} is still being deleted. Try again when it has gone.")
    return str(row.id)
