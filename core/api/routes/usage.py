"""What teams have used, by the day."""

import asyncio
import csv
import datetime
import io
from collections.abc import AsyncGenerator, Iterable, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from core.model import clock
from core.model.clock import Clock
from core.model.errors import Forbidden, InvalidRequest
from core.teams import usage
from core.teams.credentials import Caller
from core.teams.store import Teams
from core.web.json_lists import HERE, JsonList
from core.web.routing import Routes, Strict, To

routes = Routes("Logs and usage")

_DEFAULT_DAYS = 30
_Key = Annotated[str, Meta(min_length=1, max_length=usage.MAX_LABEL_KEY)]


class Period(Strict):
    since: Annotated[datetime.date | None, Meta(description="By default, 30 days in all.")] = None
    until: Annotated[datetime.date | None, Meta(description="The last day. By default today.")] = (
        None
    )
    by: Annotated[_Key | None, Meta(description="A key of the sandboxes' metadata.")] = None
    all_teams: Annotated[bool, Meta(description="It takes the operator's key.")] = False
    format: Literal["json", "csv"] = "json"


class DailyUsage(Struct):
    """CPUs and memory count at a running sandbox's full size. A day is one of UTC."""

    day: datetime.date
    team: str
    value: Annotated[str | None, Meta(description="Of the key `by`. Null where it is not set.")]
    sandbox_seconds: float
    cpu_seconds: float
    memory_gib_seconds: float
    stored_gib_seconds: float
    sent_bytes: int
    received_bytes: int


class UsageReport(Struct):
    items: list[DailyUsage]


@routes("GET /v1/usage", To.ANY_NODE)
async def report_usage(
    ledger: usage.Ledger, teams: Teams, time: Clock, caller: Caller, query: Period
) -> JsonList[UsageReport]:
    """Report the team's usage for each day, as JSON or CSV. It is up to a minute behind."""
    if query.all_teams and not caller.is_operator:
        raise Forbidden("all_teams takes the key that `space keys operator` prints")
    last = _number(query.until) if query.until else time.now() // usage.DAY_MS
    if (first := _number(query.since) if query.since else last - _DEFAULT_DAYS + 1) > last:
        raise InvalidRequest("since is after until, which by default is today")
    names = await teams.names()
    ids = list(names) if query.all_teams else [caller.team_id]
    lines = await ledger.report(ids, range(first, last + 1), query.by)
    lines.sort(key=lambda line: (line.day, names[line.team_id], line.value or ""))
    batches = _in_batches(lines, names)
    if query.format == "csv":
        return JsonList({"content-type": "text/csv; charset=utf-8"}, _as_csv(batches))
    return await JsonList.of(batches, lambda each: each, {"items": HERE})


def _number(day: datetime.date) -> int:
    return (day - clock.EPOCH.date()).days


async def _in_batches(
    lines: Sequence[usage.Line], names: dict[str, str]
) -> AsyncGenerator[list[DailyUsage], None]:
    def render(line: usage.Line) -> DailyUsage:
        amounts: dict[str, Any] = {
            name: round(amount, 3 if name.endswith("seconds") else None)
            for name, amount in line.amounts.items()
        }
        day = clock.as_datetime(line.day * usage.DAY_MS).date()
        return DailyUsage(day, names[line.team_id], line.value, **amounts)

    for first in range(0, len(lines), 100):
        await asyncio.sleep(0)
        yield list(map(render, lines[first : first + 100]))


async def _as_csv(batches: AsyncGenerator[list[DailyUsage], None]) -> AsyncGenerator[bytes, None]:
    yield _csv([DailyUsage.__struct_fields__], "utf-8-sig")  # Excel needs the mark to read UTF-8.
    async for batch in batches:
        yield _csv((map(as_cell, structs.astuple(line)) for line in batch), "utf-8")


def _csv(rows: Iterable[Iterable[object]], encoding: str) -> bytes:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode(encoding)


def as_cell(value: object) -> object:
    """Marks text that a spreadsheet would take for a formula, a number or a date."""
    if isinstance(value, str) and value and not value[0].isalpha():
        return f"'{value}"
    return value
