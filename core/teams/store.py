"""Teams, their API keys and their quotas. The database holds only the hash of a key."""

import asyncio
import dataclasses
import hashlib
import re
import secrets
import uuid
from collections.abc import Mapping
from pathlib import Path

import msgspec
from sqlalchemy import Connection, bindparam, select

from core.host import files
from core.model import clock
from core.model.errors import InvalidRequest, NotFound, Unauthorized
from core.storage.database import Database
from core.storage.schema import api_keys, teams
from core.teams import quotas
from core.teams.quotas import Quota

DEFAULT_TEAM = "default"

_OWNER = select(api_keys.c.team_id).where(api_keys.c.sha256 == bindparam("sha256"))


@dataclasses.dataclass(frozen=True)
class KeyInfo:
    id: str
    team: str
    hint: str
    created_at: int


def new_key(seed: bytes | None = None) -> str:
    return "e2b_" + (seed or secrets.token_bytes(20))[:20].hex()  # Some SDKs refuse another form.


class Teams:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def authenticate(self, key: str) -> str:
        """Returns the id of the team that owns `key`."""
        hashed = {"sha256": _hash(key)}
        team_id: str | None = await self._database.run(lambda db: db.scalar(_OWNER, hashed))
        if team_id is None:
            raise Unauthorized("Invalid API key. The operator can make one: space keys create")
        return team_id

    async def make_first_key(self, file: Path) -> None:
        """Gives a new server a team and a key. Only this key is also kept in a file."""
        if await self._database.run(lambda db: db.scalar(select(teams.c.id))) is None:
            key = new_key()
            await asyncio.to_thread(files.write, file, key.encode())
            await self.add_first_key(key)

    async def add_first_key(self, key: str) -> None:
        """Makes the default team with this key, unless there is a team already."""

        def add(db: Connection) -> None:
            if db.scalar(select(teams.c.id)) is None:
                _add_key(db, DEFAULT_TEAM, key)

        await self._database.run(add)

    async def first_key(self, source: Path | str) -> str | None:
        """Takes the first key or its file, and returns the key if it exists and still works."""
        try:
            key = await asyncio.to_thread(source.read_text) if isinstance(source, Path) else source
            await self.authenticate(key)
        except (FileNotFoundError, Unauthorized):
            return None
        return key

    async def create_key(self, team: str) -> tuple[str, KeyInfo]:
        """Makes a key for the team of that name, and makes the team too if it is new."""
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,62}", team):
            raise InvalidRequest("A team's name is 1 to 63 lower-case letters, digits, - and _.")
        key = new_key()
        return key, await self._database.run(lambda db: _add_key(db, team, key))

    async def ensure(self, team: str) -> str:
        """Returns the id of the team of that name, and makes the team if it is new."""
        return await self._database.run(lambda db: _ensure(db, team))

    async def names(self) -> dict[str, str]:
        """Returns each team's name, by its id."""
        rows = await self._database.run(lambda db: db.execute(select(teams)).all())
        return {row.id: row.name for row in rows}

    async def id_of(self, name: str) -> str:
        ids = {known: team_id for team_id, known in (await self.names()).items()}
        if name not in ids:
            raise NotFound(f"There is no team {name!r}. The teams are: {', '.join(sorted(ids))}.")
        return ids[name]

    async def keys(self) -> list[KeyInfo]:
        columns = api_keys.c.id, teams.c.name, api_keys.c.hint, api_keys.c.created_at
        query = select(*columns).join(teams).order_by(teams.c.name, api_keys.c.created_at)
        return await self._database.run(lambda db: [KeyInfo(*row) for row in db.execute(query)])

    async def revoke(self, key_id: str) -> None:
        statement = api_keys.delete().where(api_keys.c.id == key_id)
        if not await self._database.run(lambda db: db.execute(statement).rowcount):
            raise NotFound(f"No key has the id {key_id!r}. `space keys list` shows the ids.")

    async def quotas(self) -> dict[str, Quota]:
        """Returns each team's quota, in the order of the teams' names."""
        query = select(teams.c.name, teams.c.quota)
        stored = await self._database.run(lambda db: dict(db.execute(query).all()))
        return {name: msgspec.convert(stored[name], Quota) for name in sorted(stored)}

    async def change_quota(self, team: str, limits: Mapping[str, int | None]) -> Quota:
        """Changes only the limits that are named. A team keeps what it has beyond a new limit."""
        team_id = await self.id_of(team)

        def change(db: Connection) -> Quota:
            quota = msgspec.structs.replace(quotas.of(db, team_id), **limits)
            statement = teams.update().where(teams.c.id == team_id)
            db.execute(statement.values(quota=msgspec.to_builtins(quota)))
            return quota

        return await self._database.run(change)


def _add_key(db: Connection, team: str, key: str) -> KeyInfo:
    info = KeyInfo(f"key_{secrets.token_hex(6)}", team, f"{key[:6]}...{key[-4:]}", clock.now())
    row = {"id": info.id, "hint": info.hint, "created_at": info.created_at}
    db.execute(api_keys.insert().values(**row, team_id=_ensure(db, team), sha256=_hash(key)))
    return info


def _ensure(db: Connection, team: str) -> str:
    team_id: str | None = db.scalar(select(teams.c.id).where(teams.c.name == team))
    if team_id is None:
        db.execute(teams.insert().values(id=(team_id := str(uuid.uuid4())), name=team))
    return team_id


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()  # 160 random bits need no slow hash.
