"""What each team has used, by the day in UTC.

A day has one row with the team's total, and one for each set of labels, which are the short pairs
of a sandbox's metadata. A report can therefore group by any key, even after the sandboxes are gone.
"""

import collections
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, func, select, text, tuple_

from core.model.errors import TooLarge
from core.storage.database import BATCH, Database, delete_all
from core.storage.schema import teams, usage

DAY_MS = 86_400_000
GIB = 2**30
LABELS_KEPT_DAYS = 400
MAX_LABELS, MAX_LABEL_KEY, MAX_LABEL_VALUE = 32, 64, 256
MAX_ROWS = 100_000
NO_LABELS = "{}"
AMOUNTS = (
    *("sandbox_seconds", "cpu_seconds", "memory_gib_seconds", "stored_gib_seconds"),
    *("sent_bytes", "received_bytes"),
)

_TOTAL = ""  # The digest of a day's total.
_column = usage.c
_ADD = text(
    f"INSERT INTO usage (digest, team_id, day, labels, {', '.join(AMOUNTS)}) "
    f"VALUES (:digest, :team_id, :day, :labels, :{', :'.join(AMOUNTS)}) "
    "ON CONFLICT (digest, team_id, day) DO UPDATE SET "
    + ", ".join(f"{name} = usage.{name} + excluded.{name}" for name in AMOUNTS)
)

Amounts = dict[str, float]


class Line(NamedTuple):
    day: int
    team_id: str
    value: str | None  # Of the chosen key.
    amounts: Amounts


def labels_of(metadata: Mapping[str, str]) -> str:
    short = (
        (key, value)
        for key, value in metadata.items()
        if len(key) <= MAX_LABEL_KEY and len(value) <= MAX_LABEL_VALUE
    )
    return msgspec.json.encode(dict(sorted(short)[:MAX_LABELS])).decode()


class Tally:
    """Amounts that are yet to be written."""

    def __init__(self) -> None:
        self.rows: dict[tuple[str, int, str], Amounts] = collections.defaultdict(_nothing)

    def add(self, team_id: str, labels: str, time: int, amounts: Mapping[str, float]) -> None:
        _add_to(self.rows[team_id, time // DAY_MS, labels], amounts)

    def add_span(self, team_id: str, labels: str, start: int, end: int, **rates: float) -> None:
        """Adds each rate for each second from `start` to `end`, on the day that it falls on."""
        while start < end:
            stop = min(end, (start // DAY_MS + 1) * DAY_MS)
            amounts = {name: rate * (stop - start) / 1000 for name, rate in rates.items()}
            self.add(team_id, labels, start, amounts)
            start = stop

    def take_back(self, unwritten: "Tally") -> None:
        for key, amounts in unwritten.rows.items():
            _add_to(self.rows[key], amounts)

    def write(self, db: Connection) -> None:
        ids = {team_id for team_id, _, _ in self.rows}
        known = set(db.scalars(select(teams.c.id).where(teams.c.id.in_(ids), ~teams.c.is_deleted)))
        rows: dict[tuple[str, str, int, str], Amounts] = collections.defaultdict(_nothing)
        for (team_id, day, labels), amounts in self.rows.items():
            if team_id in known:
                digest = hashlib.sha256(labels.encode()).hexdigest()[:32]
                _add_to(rows[digest, team_id, day, labels], amounts)
                _add_to(rows[_TOTAL, team_id, day, NO_LABELS], amounts)
        names = ("digest", "team_id", "day", "labels")
        if rows:  # Sorted, so that two nodes never deadlock.
            db.execute(_ADD, [dict(zip(names, k, strict=True)) | rows[k] for k in sorted(rows)])


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def report(self, team_ids: Sequence[str], days: range, key: str | None) -> list[Line]:
        """With a `key`, each day has a line for each value that the key had in the metadata."""
        sums: dict[tuple[int, str, str | None], Amounts] = collections.defaultdict(_nothing)
        which = _column.digest != _TOTAL if key else _column.digest == _TOTAL
        for team_id in team_ids:
            after = days.start - 1, "z"  # This sorts after every digest.
            while page := await self._page(which, team_id, after, days.stop):
                for row in page:
                    value = msgspec.json.decode(row.labels).get(key)
                    _add_to(sums[row.day, team_id, value], {n: getattr(row, n) for n in AMOUNTS})
                if len(sums) > MAX_ROWS:
                    raise TooLarge(f"the report has over {MAX_ROWS} lines: ask for fewer days")
                after = page[-1].day, page[-1].digest
        return [Line(*each, amounts) for each, amounts in sums.items()]

    async def totals(self) -> dict[str, Amounts]:
        """Since the beginning, by the team's name."""
        query = select(teams.c.name, *(func.coalesce(func.sum(_column[n]), 0) for n in AMOUNTS))
        is_total = (_column.team_id == teams.c.id) & (_column.digest == _TOTAL)
        query = query.outerjoin(usage, is_total).group_by(teams.c.name)
        rows = await self._database.read(lambda db: db.execute(query).all())
        return {name: dict(zip(AMOUNTS, sums, strict=True)) for name, *sums in rows}

    async def prune(self, now: int) -> None:
        """The totals are kept for ever."""
        old = (_column.digest != _TOTAL) & (_column.day < now // DAY_MS - LABELS_KEPT_DAYS)
        for team_id in await self._database.read(lambda db: db.scalars(select(teams.c.id)).all()):
            await delete_all(self._database, _column.digest, _column.team_id == team_id, old)

    async def _page(
        self, which: Any, team_id: str, after: tuple[int, str], end: int
    ) -> Sequence[Any]:
        query = select(usage).where(which, _column.team_id == team_id, _column.day < end)
        query = query.where(tuple_(_column.day, _column.digest) > after)
        query = query.order_by(_column.day, _column.digest).limit(BATCH)
        return await self._database.read(lambda db: db.execute(query).all())


def _nothing() -> Amounts:
    return dict.fromkeys(AMOUNTS, 0.0)


def _add_to(total: Amounts, more: Mapping[str, float]) -> None:
    for name, amount in more.items():
        total[name] += amount
