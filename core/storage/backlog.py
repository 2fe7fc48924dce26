"""Queues rows for a log's table. Each row is written once, or is counted in a row about the gap.

Rows wait in memory for as long as the database fails. They are queued by a key, such as the sandbox
that caused them, and the keys are served round-robin so that none waits behind another's flood.

A backlog that has been opened also keeps a copy in a file, from which the next server continues.
Each transaction records the ids of its chunks (groups of rows) in a receipt, so that they are not
written twice if the server dies before it updates the file.
"""

import asyncio
import collections
import contextlib
import logging
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, exc, select, text

from core.host import telemetry
from core.model import clock
from core.model.errors import InvalidRequest, TooLarge, Unavailable
from core.storage.backlog_file import BacklogFile, Change, Chunk
from core.storage.database import BATCH, Database
from core.storage.schema import receipts

log = logging.getLogger(__name__)

MAX_BYTES = 128 * 2**20  # Beyond that, a key's new rows are only counted...
GUARANTEED_BYTES = 256 * 2**10  # ...if it has this much waiting.
OVERFLOW = f"over {MAX_BYTES // 2**20} MiB were waiting for the database"
REFUSED = "the database refused them"

_CHUNK_OVERHEAD = 250
_SAVE_DELAY = 0.05
_SAVE_RETRY = 5.0
_SLACK = 2**20  # The file is rewritten when it exceeds twice the waiting bytes plus this.
_CLOSE_TIMEOUT = 5.0
# These errors are caused by the rows, so a retry would only hold up the rows behind them.
_ROW_ERRORS = (exc.IntegrityError, exc.DataError, InvalidRequest, TooLarge, OverflowError)
_LEAVE_RECEIPT = text(
    "INSERT INTO receipts (writer, last_write, time) VALUES (:writer, :ids, :time) "
    "ON CONFLICT (writer) DO UPDATE SET last_write = excluded.last_write, time = excluded.time"
)

Row = dict[str, Any]
Rows = list[Row]


class Backlog:
    def __init__(
        self,
        database: Database,
        name: str,
        write: Callable[[Connection, Rows], object],
        describe_gap: Callable[[Row, int, str], Row],
    ) -> None:
        """`describe_gap` makes a row about missing rows, from the first, a count and a reason."""
        self._database, self._name = database, name
        self._write, self._describe_gap = write, describe_gap
        self._queues: dict[str, collections.deque[Chunk]] = {}  # In the order of writing.
        self._bytes: collections.Counter[str] = collections.Counter()
        self._all_bytes = 0
        self._being_written: set[str] = set()
        self._writing, self._saving = asyncio.Lock(), asyncio.Lock()
        self._is_failing = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._file: BacklogFile | None = None
        self._writer = ""
        self._unsaved: list[Change] = []
        self._must_rewrite = False
        self._next_save = 0.0

    async def open(self, directory: Path, node_id: str | None) -> set[str]:
        """Loads the rows that the previous server left. Returns the ids of its last chunks."""
        file, self._writer = BacklogFile(directory / self._name), f"{self._name} of {node_id}"
        changes = await asyncio.to_thread(file.read)
        receipt = select(receipts.c.last_write).where(receipts.c.writer == self._writer)
        written = set((await self._database.run(lambda db: db.scalar(receipt)) or "").split())
        written.update(each for each in changes if isinstance(each, str))
        chunks = {each.id: each for each in changes if isinstance(each, Chunk)}
        for chunk in chunks.values():
            if chunk.id not in written:
                self._enqueue(chunk)
        self._file, self._must_rewrite = file, True  # Never append after a torn last record.
        await self.save()
        return written | chunks.keys()

    async def close(self) -> None:
        await self.settle(None, _CLOSE_TIMEOUT)
        self._next_save = 0
        await self.save()
        if self._must_rewrite and (rows := sum(each.count for each in self._chunks())):
            log.error("Neither the database nor the disk took %d %s records.", rows, self._name)

    def add(self, rows: Rows, key: str = "", chunk_id: str | None = None) -> None:
        chunk_id = chunk_id or secrets.token_hex(8)
        if self._all_bytes < MAX_BYTES or self._bytes[key] < GUARANTEED_BYTES:
            self._enqueue(Chunk(chunk_id, key, len(rows), msgspec.msgpack.encode(rows)))
            return
        telemetry.count_missing(self._name, len(rows))
        queue = self._queues[key]
        if queue[-1].missing and queue[-1].id not in self._being_written:
            queue[-1] = replace(queue[-1], missing=queue[-1].missing + len(rows))
            self._save_later(queue[-1])
        else:
            self._enqueue(Chunk(chunk_id, key, 1, msgspec.msgpack.encode(rows[:1]), len(rows)))

    async def flush(self, key: str | None = None) -> None:
        """Writes the rows that are waiting now for `key`, or for all keys if it is None.

        If the database fails, this raises `Unavailable` and keeps the rows.
        """
        due = sum(len(self._queues.get(each, ())) for each in self._keys(key))
        while due > 0 and self._keys(key):
            # Use a shielded task, because a transaction continues even if its caller is cancelled.
            writing = asyncio.create_task(self._write_some(key))
            self._track(writing)
            due -= await asyncio.shield(writing)

    async def settle(self, key: str | None, timeout: float) -> None:
        """Like `flush`, for a caller that must carry on without the database."""
        with contextlib.suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(timeout):
                await self.flush(key)

    async def save(self) -> None:
        """Brings the file up to date. If the disk is full, the rows stay in memory only."""
        async with self._saving:
            changes, self._unsaved = self._unsaved, []
            if self._file is None or await self._try_to_save(self._file, changes):
                return
            if any(isinstance(each, str) for each in changes):  # A stale file would repeat rows.
                await asyncio.to_thread(self._file.remove)

    async def _try_to_save(self, file: BacklogFile, changes: list[Change]) -> bool:
        if time.monotonic() < self._next_save:
            return False
        must_rewrite, self._must_rewrite = self._must_rewrite, False
        try:
            if must_rewrite or file.size > 2 * self._all_bytes + _SLACK:
                await asyncio.to_thread(file.replace, self._chunks())
            elif changes:
                await asyncio.to_thread(file.append, changes, durably=self._is_failing)
        except OSError:
            self._must_rewrite, self._next_save = True, time.monotonic() + _SAVE_RETRY
            return False
        return True

    def _keys(self, key: str | None) -> list[str]:
        return list(self._queues) if key is None else [key] * (key in self._queues)

    def _chunks(self) -> list[Chunk]:
        return [chunk for queue in self._queues.values() for chunk in queue]

    def _enqueue(self, chunk: Chunk) -> None:
        self._queues.setdefault(chunk.key, collections.deque()).append(chunk)
        self._count(chunk, +1)
        self._save_later(chunk)

    def _dequeue(self, chunk: Chunk) -> None:
        queue = self._queues.pop(chunk.key)
        queue.popleft()
        self._count(chunk, -1)
        if queue:
            self._queues[chunk.key] = queue
        else:
            del self._bytes[chunk.key]
        self._save_later(chunk.id)

    def _count(self, chunk: Chunk, sign: int) -> None:
        size = sign * (len(chunk.packed_rows) + _CHUNK_OVERHEAD)
        self._bytes[chunk.key] += size
        self._all_bytes += size

    def _save_later(self, change: Change) -> None:
        if self._file:
            if not self._unsaved:
                self._track(asyncio.create_task(self._save_soon()))
            self._unsaved.append(change)

    async def _save_soon(self) -> None:
        await asyncio.sleep(_SAVE_DELAY)
        await self.save()

    def _track(self, task: asyncio.Task[Any]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())

    async def _write_some(self, key: str | None) -> int:
        async with self._writing:
            if not (batch := self._next_batch(key)):
                return 0
            self._being_written = {chunk.id for chunk in batch}
            try:
                await self._commit(batch)
            except Exception as error:
                if not self._is_failing:
                    cause = getattr(error, "orig", error)
                    log.error("Holding %s records until they can be written: %s", self._name, cause)
                    self._is_failing = self._must_rewrite = True  # A rewrite syncs the file.
                await self.save()
                raise Unavailable("the database cannot be written") from None
            finally:
                self._being_written = set()
            self._is_failing = False
            for chunk in batch:
                self._dequeue(chunk)
            await self.save()  # This must precede the next transaction, which replaces the receipt.
            return len(batch)

    def _next_batch(self, key: str | None) -> list[Chunk]:
        batch, room = [], BATCH
        for each in self._keys(key):
            for chunk in self._queues[each]:
                batch.append(chunk)
                if (room := room - chunk.count) <= 0:
                    return batch
        return batch

    async def _commit(self, batch: list[Chunk]) -> None:
        def at_once(db: Connection) -> None:
            self._write(db, self._rows_in(batch))
            self._leave_receipt(db, batch)

        def one_by_one(db: Connection) -> int:
            refused = 0
            for row in self._rows_in(batch):
                if not self._try_to_write(db, row):
                    refused += 1
                    self._try_to_write(db, self._describe_gap(row, 1, REFUSED))
            self._leave_receipt(db, batch)
            return refused

        try:
            await self._database.run(at_once)
        except _ROW_ERRORS:
            if count := await self._database.run(one_by_one):
                log.error("The database refused %d %s records.", count, self._name)
                telemetry.count_missing(self._name, count)

    def _rows_in(self, batch: list[Chunk]) -> Rows:
        rows: Rows = []
        for chunk in batch:
            own = msgspec.msgpack.decode(chunk.packed_rows)
            rows += [self._describe_gap(own[0], chunk.missing, OVERFLOW)] if chunk.missing else own
        return rows

    def _try_to_write(self, db: Connection, row: Row) -> bool:
        with contextlib.suppress(*_ROW_ERRORS):
            with db.begin_nested():
                self._write(db, [row])
            return True
        return False

    def _leave_receipt(self, db: Connection, batch: list[Chunk]) -> None:
        if self._file:
            ids = " ".join(chunk.id for chunk in batch)
            db.execute(_LEAVE_RECEIPT, {"writer": self._writer, "ids": ids, "time": clock.now()})
