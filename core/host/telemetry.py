"""This process's Prometheus metrics. No label's value comes from a team or a guest."""

import asyncio
import collections
import itertools
from collections.abc import Iterable, Mapping

import prometheus_client
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.responses import Response

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_KINDS = ("dns", "tcp", "tls", "http", "udp")
_VERDICTS = ("allowed", "refused", "failed", "closed", "dropped")

_creates = Histogram(
    "space_create_seconds", "Time to start a new sandbox.", ["path"], buckets=_SECONDS
)
_claims = Counter("space_pool_claims", "Creates from a template.", ["result"])
_decisions = Counter("space_egress_decisions", "The gateway's decisions.", ["kind", "verdict"])
_oom_kills = Counter("space_oom_kills", "Processes that were killed for lack of memory.")
_missing = Counter("space_records_missing", "Records that a log had to leave out.", ["log"])

# Prometheus misses the first increase of a series that did not start at zero.
for _result in ("hit", "miss"):
    _claims.labels(_result)
for _path in ("pool_hit", "pool_miss", "copy"):
    _creates.labels(_path)
for _labels in itertools.product(_KINDS, _VERDICTS):
    _decisions.labels(*_labels)
for _log in ("audit", "sandbox", "build"):
    _missing.labels(_log)
_decisions.labels("other", "dropped")


def count_create(path: str, seconds: float) -> None:
    """`path` is pool_hit, pool_miss, or copy for a fork or a snapshot."""
    _creates.labels(path).observe(seconds)
    if path.startswith("pool_"):
        _claims.labels(path.removeprefix("pool_")).inc()


def count_decisions(kinds_and_verdicts: Iterable[tuple[str, str]]) -> None:
    for (kind, verdict), count in collections.Counter(kinds_and_verdicts).items():
        labels = kind if kind in _KINDS else "other", verdict if verdict in _VERDICTS else "other"
        _decisions.labels(*labels).inc(count)


def count_oom_kills(count: int) -> None:
    _oom_kills.inc(count)


def count_missing(log: str, count: int) -> None:
    _missing.labels(log).inc(count)


class Reading:
    """The gauges of one scrape."""

    def __init__(self) -> None:
        self._gauges: list[Metric] = []

    def add(self, name: str, about: str, value: float) -> None:
        self._gauges.append(GaugeMetricFamily(name, about, value))

    def add_each(self, name: str, about: str, label: str, values: Mapping[str, float]) -> None:
        self._gauges.append(gauge := GaugeMetricFamily(name, about, labels=[label]))
        for key, value in values.items():
            gauge.add_metric([key], value)

    def add_usage(self, totals: Mapping[str, Mapping[str, float]]) -> None:
        """Takes each team's amounts. The operator names the teams."""
        counters: dict[str, CounterMetricFamily] = {}
        for team, amounts in totals.items():
            for name, amount in amounts.items():
                new = CounterMetricFamily(f"space_team_{name}", "A team's usage.", labels=["team"])
                counters.setdefault(name, new).add_metric([team], amount)
        self._gauges += counters.values()

    def collect(self) -> Iterable[Metric]:
        return self._gauges

    async def page(self) -> Response:
        """What Prometheus reads: these gauges, the counters and the process's own metrics."""
        (own := CollectorRegistry()).register(self)
        parts = map(prometheus_client.generate_latest, (own, REGISTRY))
        return Response(await asyncio.to_thread(b"".join, parts), media_type=_CONTENT_TYPE)
