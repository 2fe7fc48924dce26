"""The server's own keys. They are in the database, each encrypted ("wrapped") under another.

    a master key             is outside the database: a file on one machine, or the cluster key
      the root key           is wrapped once for each master key that is accepted
        the other keys       each have a `Purpose`, and a number that rises with each rotation
          a team's values    are sealed under its data key

A data key can be wrapped by the team's own key in AWS KMS instead of by the root key.
"""

import asyncio
import enum
import hmac
import logging
import secrets
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidTag
from sqlalchemy import Connection, Table, func, select

from core.model import clock
from core.model.errors import HostError, KeyWithdrawn, SpaceError, Unavailable
from core.storage import cipher, facts
from core.storage.database import Database
from core.storage.schema import nodes, server_keys
from core.teams import kms

log = logging.getLogger(__name__)

SERVER = ""  # The owner of what belongs to no team.
KMS_INTERVAL = 15

_column = server_keys.c
OLD_NODE = select(nodes.c.id).where(nodes.c.cluster_key.is_(None)).limit(1)


class Purpose(enum.StrEnum):
    ROOT = "root"  # Its owner is the fingerprint of a master key.
    DATA = "data"  # Its owner is a team.
    TOKENS = "tokens"
    OPERATOR = "operator"
    METRICS = "metrics"
    IDENTITY = "identity"  # Signs sandboxes' identity tokens.
    OLD_SECRETS = "old secrets"  # The first release encrypted every secret with this.
    # In a cluster:
    LINKS = (
        "links"  # Seeds the CA of the processes with one cluster key, whose fingerprint owns it.
    )
    GATEWAY = "gateway"
    FIRST_API_KEY = "first API key"


class Key(NamedTuple):
    id: str
    purpose: str
    owner: str
    number: int
    wrapped: bytes
    kms_key: str | None
    created_at: int


class Sealed(NamedTuple):
    """An encrypted value, by the names of its two columns."""

    key_id: str
    sealed: bytes


Seeds = Mapping[tuple[Purpose, str], bytes]  # By purpose and owner.


def fingerprint(master: bytes) -> str:
    return hmac.digest(master, b"fingerprint", "sha256").hex()[:16]


class Keyring:
    def __init__(self, database: Database, masters: Callable[[], list[bytes]], lack: str) -> None:
        """`masters` may block, and gives the newest last. `lack` is the error if none fits."""
        self._database, self._masters, self._lack = database, masters, lack
        self._keys: dict[str, Key] = {}
        self._series: dict[tuple[str, str], list[Key]] = {}  # By purpose and owner, newest last.
        self._secrets: dict[str, bytes] = {}
        self._troubles: dict[str, SpaceError] = {}  # Why KMS has not opened a key.
        self._loading = asyncio.Lock()
        # While a cluster still has a node of the first release, all is written as that can read it.
        self.has_old_node = False

    async def set_up(self, seeds: Callable[[Connection], Seeds]) -> None:
        """Makes the first keys if there are none, and loads the keys."""

        def set_up(db: Connection) -> None:
            if db.scalar(select(_column.id).limit(1)) is None:
                first, root, master = seeds(db), cipher.new_key(), self._masters()[-1]
                _insert(db, Purpose.ROOT, fingerprint(master), cipher.encrypt(master, root))
                for (purpose, owner), secret in first.items():
                    _insert(db, purpose, owner, cipher.encrypt(root, secret))

        await self._database.run(set_up)
        await self.reload()

    async def reload(self) -> None:
        def load(db: Connection) -> tuple[list[Key], dict[str, bytes], bool]:
            keys = [Key(*row) for row in db.execute(select(server_keys).order_by(_column.number))]
            root, below = self._root(db), filter(_is_under_root, keys)
            opened = {key.id: cipher.decrypt(root, key.wrapped) for key in below}
            return keys, opened, bool(db.scalar(OLD_NODE))

        async with self._loading:
            keys, opened, self.has_old_node = await self._database.read(load)
            self._keys, self._series = {key.id: key for key in keys}, {}
            self._secrets = {k: v for k, v in self._secrets.items() if k in self._keys} | opened
            self._troubles = {k: v for k, v in self._troubles.items() if k in self._keys}
            for key in keys:
                self._series.setdefault((key.purpose, key.owner), []).append(key)

    def series(self, purpose: Purpose, owner: str = SERVER) -> list[Key]:
        return self._series.get((purpose, owner), [])

    def owners(self, purpose: Purpose) -> list[str]:
        return [owner for each, owner in self._series if each == purpose]

    def numbered(self, purpose: Purpose) -> dict[int, bytes]:
        return {key.number: self._secrets[key.id] for key in self.series(purpose)}

    def current(self, purpose: Purpose, owner: str = SERVER) -> bytes:
        return self._secrets[self.series(purpose, owner)[-1].id]

    # Data keys

    async def seal(self, owner: str, plain: bytes) -> Sealed:
        if not self.series(Purpose.DATA, owner):
            await self.add(Purpose.DATA, owner, only_first=True)
        key = self.series(Purpose.DATA, owner)[-1]
        return Sealed(key.id, cipher.encrypt(await self.unlock(key), plain))

    async def open(self, key_id: str, sealed: bytes) -> bytes:
        if key_id not in self._keys:
            await self.reload()
        if key_id not in self._keys:
            raise Unavailable("the team's data key has just been replaced")
        try:
            return cipher.decrypt(await self.unlock(self._keys[key_id]), sealed)
        except InvalidTag:
            raise HostError("an encrypted value in the records is damaged") from None

    async def unlock(self, key: Key) -> bytes:
        if key.id not in self._secrets and key.id not in self._troubles:
            await self._ask_kms(key)
        if secret := self._secrets.get(key.id):
            return secret
        raise type(trouble := self._troubles[key.id])(*trouble.args)

    def withdrawal(self, team_id: str) -> KeyWithdrawn | None:
        for key in self.series(Purpose.DATA, team_id)[-1:]:
            if isinstance(trouble := self._troubles.get(key.id), KeyWithdrawn):
                return KeyWithdrawn(*trouble.args)
        return None

    async def consult_kms(self) -> None:
        """Call every `KMS_INTERVAL`. A key that KMS refuses is forgotten, but not in an outage."""
        await asyncio.gather(*(self._ask_kms(key) for key in self._keys.values() if key.kms_key))

    # Rotation

    async def add(
        self,
        purpose: Purpose,
        owner: str = SERVER,
        kms_key: str | None = None,
        *,
        only_first: bool = False,
    ) -> None:
        secret, by_kms = cipher.new_key(), None
        if kms_key:
            by_kms = await asyncio.to_thread(kms.wrap, kms_key, owner, secret)
            await asyncio.to_thread(kms.unwrap, kms_key, owner, by_kms)  # That is another right.

        def add(db: Connection) -> None:
            if not (only_first and db.scalar(select(_column.id).where(_is_of(purpose, owner)))):
                wrapped = by_kms or cipher.encrypt(self._root(db), secret)
                _insert(db, purpose, owner, wrapped, kms_key)

        await self._change(add)

    async def remove(self, keys: Collection[Key]) -> None:
        """The database refuses to remove a key that any value is still sealed under."""
        statement = server_keys.delete().where(_column.id.in_([key.id for key in keys]))
        await self._change(lambda db: db.execute(statement))

    async def accept(self, master: bytes, links: bytes) -> None:
        """Lets a new cluster key open the root key too."""

        def accept(db: Connection) -> None:
            root, name = self._root(db), fingerprint(master)
            db.execute(server_keys.delete().where(_column.owner == name))
            _insert(db, Purpose.ROOT, name, cipher.encrypt(master, root))
            _insert(db, Purpose.LINKS, name, cipher.encrypt(root, links))

        await self._change(accept)

    async def renew_root(self, choose_master: Callable[[Connection], bytes]) -> None:
        """Makes a new root key, which only the chosen master key opens."""

        def renew(db: Connection) -> None:
            old, new, master = self._root(db), cipher.new_key(), choose_master(db)
            others = (_column.purpose == Purpose.LINKS) & (_column.owner != fingerprint(master))
            db.execute(server_keys.delete().where(others | (_column.purpose == Purpose.ROOT)))
            _insert(db, Purpose.ROOT, fingerprint(master), cipher.encrypt(master, new))
            for key in filter(_is_under_root, db.execute(select(server_keys)).all()):
                wrapped = cipher.encrypt(new, cipher.decrypt(old, key.wrapped))
                db.execute(server_keys.update().where(_column.id == key.id), {"wrapped": wrapped})

        await self._change(renew)

    async def _change(self, change: Callable[[Connection], object]) -> None:
        def noted(db: Connection) -> None:
            change(db)
            facts.note_new_keys(db)

        await self._database.run(noted)
        await self.reload()

    def _root(self, db: Connection) -> bytes:
        query = select(_column.owner, _column.wrapped).where(_column.purpose == Purpose.ROOT)
        wrapped = dict(db.execute(query).all())
        for master in self._masters():
            if (name := fingerprint(master)) in wrapped:
                return cipher.decrypt(master, wrapped[name])
        raise HostError(self._lack)

    async def _ask_kms(self, key: Key) -> None:
        assert key.kms_key
        try:
            secret = await asyncio.to_thread(kms.unwrap, key.kms_key, key.owner, key.wrapped)
        except (KeyWithdrawn, Unavailable) as error:
            if key.id not in self._troubles:
                log.warning("%s.", error)
            if isinstance(error, KeyWithdrawn):
                self._secrets.pop(key.id, None)
            if not isinstance(self._troubles.get(key.id), KeyWithdrawn):
                self._troubles[key.id] = error
        else:
            self._secrets[key.id] = secret
            self._troubles.pop(key.id, None)


def put_sealed(db: Connection, table: Table, row_id: str, value: Sealed | None) -> None:
    """Replaces a row of a table that has nothing but an id and a sealed value."""
    db.execute(table.delete().where(table.c.id == row_id))
    if value:
        db.execute(table.insert(), {"id": row_id, **value._asdict()})


def _is_under_root(key: Any) -> bool:
    return bool(key.purpose != Purpose.ROOT and not key.kms_key)


def _is_of(purpose: Purpose, owner: str) -> Any:
    return (_column.purpose == purpose) & (_column.owner == owner)


def _insert(
    db: Connection, purpose: Purpose, owner: str, wrapped: bytes, kms_key: str | None = None
) -> None:
    number = (db.scalar(select(func.max(_column.number)).where(_is_of(purpose, owner))) or 0) + 1
    key = Key(secrets.token_hex(8), purpose, owner, number, wrapped, kms_key, clock.now())
    db.execute(server_keys.insert(), key._asdict())
