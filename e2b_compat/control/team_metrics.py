"""The routes of a team's metrics. `{name}` is the team's id."""

from collections.abc import Callable

from starlette.datastructures import QueryParams

from core.model import clock
from core.model.errors import Forbidden, InvalidRequest
from core.sandboxes.history import RETENTION_MS
from core.sandboxes.team_metrics import Point, TeamMetrics
from core.web.routing import Routes, TeamId, To
from e2b_compat.control import listing

routes = Routes("metrics and logs")

_LAST_SECOND = 10_413_791_999  # Of the year 2299.
_METRICS: dict[str, Callable[[Point], float]] = {
    "concurrent_sandboxes": lambda point: point.most_running,
    "sandbox_start_rate": lambda point: point.starts_per_second,
}


@routes("GET /teams/{name}/metrics", To.ANY_NODE)
async def series(metrics: TeamMetrics, team: TeamId, params: QueryParams, name: str) -> object:
    start, end = _parse_range(team, name, params)
    return [
        {
            **_timestamps(point.time),
            "concurrentSandboxes": point.most_running,
            "sandboxStartRate": point.starts_per_second,
        }
        for point in await metrics.series(team, start, end, listing.step_for(end - start))
    ]


@routes("GET /teams/{name}/metrics/max", To.ANY_NODE)
async def peak(metrics: TeamMetrics, team: TeamId, params: QueryParams, name: str) -> object:
    start, end = _parse_range(team, name, params)
    if (value_of := _METRICS.get(params.get("metric", ""))) is None:
        raise InvalidRequest(f"metric must be {' or '.join(_METRICS)}")
    points = await metrics.series(team, start, end, listing.step_for(end - start))
    highest = max(points, key=value_of, default=Point(clock.now(), 0, 0))
    return {**_timestamps(highest.time), "value": value_of(highest)}


def _parse_range(team: TeamId, named: str, params: QueryParams) -> tuple[int, int]:
    """Returns milliseconds. The query has seconds, and its range includes the last of them."""
    if named != team:
        raise Forbidden("that is not the id of the API key's team. GET /teams shows that")
    now = clock.now() // 1000
    start = listing.integer(params, "start", now - RETENTION_MS // 1000, 2**62)
    if (end := listing.integer(params, "end", now, 2**62)) > _LAST_SECOND:
        raise InvalidRequest("the end time cannot be after the year 2299")
    if start > end:
        raise InvalidRequest("the start time cannot be after the end time")
    return start * 1000, end * 1000 + 999


def _timestamps(time: int) -> dict[str, object]:
    return {"timestamp": clock.as_datetime(time), "timestampUnix": time // 1000}
