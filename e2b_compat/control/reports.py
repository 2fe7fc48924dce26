"""The routes of a sandbox's metrics and logs."""

import contextlib
import logging

import msgspec
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from core.model import clock
from core.model.errors import InvalidRequest, NotFound
from core.model.sandbox import Query
from core.sandboxes.engine import Engine
from core.sandboxes.journal import MAX_PAGE, Line, Selection
from core.sandboxes.metrics import Sample
from core.web.http import json_response, parse_integer
from e2b_compat.control.sandboxes import id_in

MAX_SANDBOXES = 100
MAX_SEARCH = 256
_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
}
LEVEL_NAMES = {level: name for name, level in _LEVELS.items()}


class ReportRoutes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def metrics(self, request: Request, team_id: str) -> Response:
        start, end = (_time(request.query_params, name) for name in ("start", "end"))
        sandbox = await self._engine.get(team_id, id_in(request))
        wanted = range(start or 0, 2**63 if end is None else end + 1)
        samples = self._engine.metrics.of(sandbox.id)
        return json_response([_metric(each) for each in samples if each.time // 1000 in wanted])

    async def latest_metrics(self, request: Request, team_id: str) -> Response:
        running = await self._engine.search(team_id, Query(ids=sandbox_ids(request.query_params)))
        latest = {sandbox.id: self._engine.metrics.latest(sandbox.id) for sandbox in running}
        return json_response({"sandboxes": {key: _metric(s) for key, s in latest.items() if s}})

    async def logs_v1(self, request: Request, team_id: str) -> Response:
        params = request.query_params
        limit = parse_integer(params.get("limit") or str(MAX_PAGE), "limit", 0, 2**31 - 1)
        wanted = Selection(_time(params, "start"), limit=min(limit, MAX_PAGE))
        entries = await self._entries(request, team_id, wanted)
        lines = [{"timestamp": e["timestamp"], "line": _as_line(e)} for e in entries]
        return json_response({"logs": lines, "logEntries": entries})

    async def logs(self, request: Request, team_id: str) -> Response:
        params = request.query_params
        if (direction := params.get("direction") or "forward") not in ("forward", "backward"):
            raise InvalidRequest("direction must be forward or backward")
        if len(search := params.get("search", "")) > MAX_SEARCH or "\0" in search:
            raise InvalidRequest(f"search may have {MAX_SEARCH} characters, and no NUL")
        limit = parse_integer(params.get("limit") or str(MAX_PAGE), "limit", 0, MAX_PAGE)
        backward = direction == "backward"
        wanted = Selection(_time(params, "cursor"), backward, parse_level(params), search, limit)
        return json_response({"logs": await self._entries(request, team_id, wanted)})

    async def _entries(
        self, request: Request, team_id: str, wanted: Selection
    ) -> list[dict[str, object]]:
        with contextlib.suppress(NotFound):
            return list(
                map(_entry, await self._engine.journal.read(team_id, id_in(request), wanted))
            )
        await self._engine.get(team_id, id_in(request))  # A sandbox can outlast its log.
        return []


def sandbox_ids(params: QueryParams) -> list[str]:
    given = params.getlist("sandbox_ids")
    ids = [each.partition("-")[0] for some in given for each in some.split(",") if each]
    if not 1 <= len(ids) <= MAX_SANDBOXES:
        raise InvalidRequest(f"sandbox_ids must name 1 to {MAX_SANDBOXES} sandboxes")
    return ids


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
    """E2B's command line parses each as JSON."""
    fields = {name: entry[name] for name in ("timestamp", "level", "message")}
    return msgspec.json.encode({**fields, "logger": "sandbox"}).decode()
