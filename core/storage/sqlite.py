"""A single server's database. One thread writes, and a few others read beside it."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import alembic.util
import sqlalchemy
from sqlalchemy import Connection

from core.host import linux
from core.host.shares import Threads
from core.model.errors import DiskFull, HostError
from core.storage.ballast import Ballast
from core.storage.database import migrate

T = TypeVar("T")

_READERS = 3


class Sqlite:
    def __init__(self, path: Path) -> None:
        """Opens the file, making or migrating it as needed. Blocks."""
        path.parent.mkdir(mode=0o700, exist_ok=True)
        linux.overwrite_in_place(path.parent)
        self._ballast = Ballast(path.with_name("ballast"))
        linux.on_bus_error(self._ballast.mend_a_bus_error)
        self._engine = sqlalchemy.create_engine(
            sqlalchemy.URL.create("sqlite", database=str(path)), hide_parameters=True
        )
        sqlalchemy.event.listen(self._engine, "connect", _configure)
        self._writer, self._readers = Threads(1, "database"), Threads(_READERS, "reader")
        try:
            self._connection = self._shedding_ballast(self._engine.connect)
            self._transact(migrate)
            self._idle_readers = [self._engine.connect() for _ in range(_READERS)]
        except (alembic.util.CommandError, sqlalchemy.exc.DatabaseError) as error:
            raise HostError(f"{path} is damaged, or from a later release: {error}") from None

    async def run(self, transaction: Callable[[Connection], T], *, durably: bool = True) -> T:
        return await self._writer.run(lambda: self._transact(transaction, durably))

    run_unisolated = run  # There is only one writer.

    async def read(self, query: Callable[[Connection], T]) -> T:
        def read() -> T:
            db = self._idle_readers.pop()
            try:
                with db.begin():
                    db.connection.execute("BEGIN")
                    return query(db)
            finally:
                self._idle_readers.append(db)

        return await self._readers.run(read)

    async def compact(self) -> None:
        await self._outside_a_transaction("VACUUM")
        await self.empty_the_log()

    async def empty_the_log(self) -> None:
        await self._outside_a_transaction("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._writer.shut_down()
        self._readers.shut_down()
        for db in self._idle_readers:
            db.close()
        self._connection.close()
        self._engine.dispose()

    async def _outside_a_transaction(self, statement: str) -> None:
        await self._writer.run(lambda: self._connection.connection.execute(statement).close())

    def _transact(self, transaction: Callable[[Connection], T], durably: bool = True) -> T:
        def attempt() -> T:
            try:
                with self._connection.begin():
                    _begin(self._connection, durably)
                    return transaction(self._connection)
            finally:
                self._connection.connection.rollback()  # A failed commit may still be open.

        self._ballast.restore()
        return self._shedding_ballast(attempt)

    def _shedding_ballast(self, attempt: Callable[[], T]) -> T:
        """Frees ballast if the disk is full: even opening the file, or a kill, needs a write."""
        while True:
            try:
                return attempt()
            except sqlalchemy.exc.OperationalError as error:
                code = getattr(error.orig, "sqlite_errorname", "")
                if not code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")):
                    raise
                if self._ballast.shed():
                    continue
                if code == "SQLITE_FULL" or self._ballast.is_disk_full():
                    raise DiskFull("the disk that holds the server's records is full") from None
                raise


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # The driver's own BEGIN does not cover reads or migrations.
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection, durably: bool) -> None:
    if connection.info.get("durable") is not durably:
        connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durably else 'NORMAL'}")
        connection.info["durable"] = durably
    # Lock at once. Other processes write too, and upgrading a read would fail instead of waiting.
    connection.exec_driver_sql("BEGIN IMMEDIATE")
