"""The routes of a sandbox's metrics and logs."""

import contextlib
import logging

import msgspec
from starlette.datastructures import QueryParams

from core.model import clock
from core.model.errors import InvalidRequest, NotFound
from core.sandboxes.engine import Engine
from core.sandboxes.journal import MAX_PAGE, Journal, Line, Selection
from core.sandboxes.metrics import Metrics, Sample
from core.sandboxes.requests import Query
from core.web.http import parse_integer
from core.web.routing import EachOwner, Injected, Routes, TeamId, To
from e2b_compat.control import listing

routes = Routes("metrics and logs")

MAX_SANDBOXES = 100
MAX_SEARCH = 256
_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
}
LEVEL_NAMES = {level: name for name, level in _LEVELS.items()}


class SandboxLog(Injected):
    engine: Engine
    journal: Journal
    team: TeamId

    async def read(self, sandbox_id: str, wanted: Selection) -> list[Line]:
        with contextlib.suppress(NotFound):
            return await self.journal.read(self.team, sandbox_id, wanted)
        await self.engine.get(self.team, sandbox_id)  # A sandbox can outlast its log.
        return []


def sandbox_ids(params: QueryParams) -> list[str]:
    ids = [each.partition("-")[0] for each in listing.each(params, "sandbox_ids")]
    if not 1 <= len(ids) <= MAX_SANDBOXES:
        raise InvalidRequest(f"sandbox_ids must name 1 to {MAX_SANDBOXES} sandboxes")
    return ids


@routes("GET /sandboxes/metrics", EachOwner(sandbox_ids, "sandboxes"))
async def latest(engine: Engine, metrics: Metrics, team: TeamId, params: QueryParams) -> object:
    running = await engine.search(team, Query(ids=sandbox_ids(params)))
    samples = {sandbox.id: metrics.latest(sandbox.id) for sandbox in running}
    return {"sandboxes": {key: _metric(sample) for key, sample in samples.items() if sample}}


@routes("GET /sandboxes/{id}/metrics", To.OWNER)
async def history(
    engine: Engine, metrics: Metrics, team: TeamId, params: QueryParams, id: str
) -> object:
    wanted = range(_time(params, "start") or 0, listing.integer(params, "end", 2**62, 2**62) + 1)
    samples = metrics.of((await engine.get(team, id)).id)
    return [_metric(each) for each in samples if each.time // 1000 in wanted]


@routes("GET /sandboxes/{id}/logs", To.OWNER)
async def logs_v1(log: SandboxLog, params: QueryParams, id: str) -> object:
    limit = min(listing.integer(params, "limit", MAX_PAGE, 2**31 - 1), MAX_PAGE)
    entries = list(map(_entry, await log.read(id, Selection(_time(params, "start"), limit=limit))))
    lines = [{"timestamp": each["timestamp"], "line": _as_line(each)} for each in entries]
    return {"logs": lines, "logEntries": entries}


@routes("GET /v2/sandboxes/{id}/logs", To.OWNER)
async def logs(log: SandboxLog, params: QueryParams, id: str) -> object:
    backward = is_backward(params)
    if len(search := params.get("search", "")) > MAX_SEARCH or "\0" in search:
        raise InvalidRequest(f"search may have {MAX_SEARCH} characters, and no NUL")
    limit = listing.integer(params, "limit", MAX_PAGE, MAX_PAGE)
    wanted = Selection(_time(params, "cursor"), backward, parse_level(params), search, limit)
    return {"logs": list(map(_entry, await log.read(id, wanted)))}


def is_backward(params: QueryParams) -> bool:
    if (direction := params.get("direction") or "forward") not in ("forward", "backward"):
        raise InvalidRequest("direction must be forward or backward")
    return direction == "backward"


def parse_level(params: QueryParams) -> int:
    if (level := params.get("level") or "debug") not in _LEVELS:
        raise InvalidRequest(f"level must be one of {', '.join(_LEVELS)}")
    return _LEVELS[level]


def _time(params: QueryParams, name: str) -> int | None:
    return parse_integer(params[name], name, 0, 2**62) if params.get(name) else None


def _metric(sample: Sample) -> dict[str, object]:
    return {
        "timestamp": clock.as_datetime(sample.time // 1000 * 1000),
        "timestampUnix": sample.time // 1000,
        "cpuCount": sample.cpus,
        "cpuUsedPct": round(sample.cpu_percent, 2),
        "memUsed": sample.memory_used,
        "memCache": sample.memory_cache,
        "memTotal": sample.memory_total,
        "diskUsed": sample.disk_used,
        "diskTotal": sample.disk_total,
    }


def _entry(line: Line) -> dict[str, object]:
    timestamp, level = clock.as_datetime(line.time), LEVEL_NAMES[line.level]
    return {"timestamp": timestamp, "message": line.message, "level": level, "fields": {}}


def _as_line(entry: dict[str, object]) -> str:
    """E2B's command line parses each line as JSON."""
    fields = {name: entry[name] for name in ("timestamp", "level", "message")}
    return msgspec.json.encode({**fields, "logger": "sandbox"}).decode()
