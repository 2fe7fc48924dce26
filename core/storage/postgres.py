"""A cluster's database. Most transactions are serializable, and are retried if they conflict."""

import contextlib
import itertools
import logging
import random
import secrets
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import alembic.util
import sqlalchemy
from sqlalchemy import Connection, exc, text

from core.host.shares import Threads
from core.model import clock
from core.model.errors import HostError, InvalidRequest, TooLarge, Unavailable
from core.storage.database import migrate
from core.storage.schema import receipts

log = logging.getLogger(__name__)

T = TypeVar("T")

_MAX_WAIT = 15  # Seconds to wait for a free connection, and also to retry a conflict.
_COOLDOWN = 0.5  # Calls fail at once for this long, so none queues behind a timeout.
_CONFLICTS = ("40001", "40P01")
_READ_ONLY = "25006"
_TOO_LARGE = ("54", "")  # For the server, or for the driver.
_MIGRATING = 0x5AACE
# These keep a vanished peer from blocking this process, or others through this one's locks.
# The probes also keep a silent connection open through AWS's NAT, which drops one after 350 s.
_TIMEOUTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "options": "-c idle_in_transaction_session_timeout=10s",
}
# Each thread keeps a receipt, a row that names its last write. The transaction's id would not work,
# because after a crash PostgreSQL reuses the ids that had not reached its log.
_LEAVE_RECEIPT = text(
    "INSERT INTO receipts SELECT :writer, :write, :time "
    "WHERE pg_current_xact_id_if_assigned() IS NOT NULL "
    "ON CONFLICT (writer) DO UPDATE SET last_write = excluded.last_write, time = excluded.time"
)
# The receipt is read by a write that is rolled back, because a write waits for a pending commit.
_READ_RECEIPT = text(
    "INSERT INTO receipts VALUES (:writer, '', :time) "
    "ON CONFLICT (writer) DO UPDATE SET time = excluded.time RETURNING last_write"
)
_RECEIPT_RETENTION = 30 * 86400


class Postgres:
    def __init__(self, url: str, connections: int = 5) -> None:
        """Connects, and makes or migrates the tables as needed. Blocks."""
        try:
            address = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg")
        except (exc.ArgumentError, ValueError):
            raise HostError("--database-url is not a URL. Percent-encode its password.") from None
        self._engine = sqlalchemy.create_engine(
            address.set(query={**_TIMEOUTS, **address.query}),
            isolation_level="SERIALIZABLE",
            pool_size=connections,
            hide_parameters=True,
        )
        self._threads = Threads(connections, "database")
        self._failed_at: float | None = None
        self._closing = threading.Event()
        self._id = secrets.token_hex(8)
        try:
            with self._engine.connect() as db:
                # This level shows the migrations that the lock's previous holder committed.
                db.execution_options(isolation_level="READ COMMITTED")
                db.execute(sqlalchemy.func.pg_advisory_xact_lock(_MIGRATING).select())
                migrate(db)
                stale = receipts.c.time < clock.now() - _RECEIPT_RETENTION * 1000
                db.execute(receipts.delete().where(stale))
                db.commit()
        except exc.DBAPIError as error:
            raise HostError(f"Cannot use --database-url: {_cause(error)}") from None
        except alembic.util.CommandError as error:
            raise HostError(f"The database is from a later release: {error}") from None

    async def run(self, transaction: Callable[[Connection], T], *, durably: bool = True) -> T:
        return await self._run(transaction, "SERIALIZABLE")

    async def run_unisolated(
        self, transaction: Callable[[Connection], T], *, durably: bool = True
    ) -> T:
        return await self._run(transaction, "READ COMMITTED")

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await self._run(query, "REPEATABLE READ")  # One snapshot, which aborts no writer.

    async def compact(self) -> None:
        """PostgreSQL's own vacuum does that."""

    empty_the_log = compact

    def close(self) -> None:
        self._closing.set()
        self._threads.shut_down()
        self._engine.dispose()

    async def _run(self, transaction: Callable[[Connection], T], isolation: str) -> T:
        try:
            return await self._threads.run(
                lambda: self._transact(transaction, isolation), _MAX_WAIT
            )
        except TimeoutError:
            raise Unavailable("the database is too slow") from None

    def _transact(self, transaction: Callable[[Connection], T], isolation: str) -> T:
        deadline = (now := time.monotonic()) + _MAX_WAIT
        if self._failed_at and now < self._failed_at + _COOLDOWN:
            raise Unavailable("the database cannot be reached")
        for attempt in itertools.count():
            try:
                with self._engine.connect() as db:
                    result = transaction(db.execution_options(isolation_level=isolation))
                    self._commit(db)
                break
            except exc.DataError:
                raise InvalidRequest("a NUL character, or a number out of range") from None
            except exc.DBAPIError as error:
                lost = _state(error) in _CONFLICTS
                if not (lost or error.connection_invalidated) or time.monotonic() > deadline:
                    raise self._explain(error) from None
                time.sleep(random.uniform(0, 0.002 * 2 ** min(attempt, 6)))
        if self._failed_at:
            self._failed_at = None
            log.warning("The database answers again.")
        return result

    def _commit(self, db: Connection) -> None:
        """Commits. If the reply is lost it finds out, since a guess could run a sandbox twice."""
        writer = f"{self._id}-{threading.get_ident()}"
        receipt = {"writer": writer, "write": secrets.token_hex(8), "time": clock.now()}
        has_written = db.execute(_LEAVE_RECEIPT, receipt).rowcount
        try:
            db.commit()
        except exc.DBAPIError as error:
            if not (error.connection_invalidated and has_written and self._was_committed(receipt)):
                raise

    def _was_committed(self, receipt: dict[str, object]) -> bool:
        while True:
            with (
                contextlib.suppress(exc.OperationalError, exc.InternalError),
                self._engine.connect() as db,
            ):
                return bool(db.scalar(_READ_RECEIPT, receipt) == receipt["write"])
            self._engine.dispose()  # The pooled connections may lead to a former primary.
            if self._closing.wait(_COOLDOWN):
                raise Unavailable("the database cannot be reached")

    def _explain(self, error: exc.DBAPIError) -> Exception:
        """Classifies an error. A bad request must not pass for an outage, which fails all calls."""
        if (state := _state(error)) in _CONFLICTS:
            return Unavailable("the database is too busy")
        if state == _READ_ONLY:  # As after a failover.
            self._engine.dispose()
        elif not isinstance(error, exc.OperationalError):
            return error
        elif error.statement and not error.connection_invalidated and state[:2] in _TOO_LARGE:
            return TooLarge("the request has a value, or a list, too long for the database")
        if not self._failed_at:
            log.error("The database fails: %s", _cause(error))
        self._failed_at = time.monotonic()
        return Unavailable("the database cannot be reached")


def _state(error: exc.DBAPIError) -> str:
    return getattr(error.orig, "sqlstate", None) or ""


def _cause(error: exc.DBAPIError) -> str:
    return str(error.orig).partition("\n")[0]
