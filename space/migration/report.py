"""Writes a tally as text or as JSON."""

from collections import Counter
from collections.abc import Iterator

from space.migration.differences import Finding
from space.migration.tally import MAX_ROWS, Tally

FORMAT = 1


def lines(tally: Tally) -> Iterator[str]:
    """The lines hold clients' and guests' text, which the caller must escape."""
    yield f"Migration report ({_runtime(tally)} runtime)"
    if not (tally.features or tally.refused):
        yield "  The program made no call to this server. If it should have, look for a domain,"
        yield "  URL, proxy or E2B_DEBUG that it sets itself, and for an SDK up to 2.6.4."
        return
    yield f"  Clients    {', '.join(sorted(tally.clients)) or 'none that names itself'}"
    yield f"  Features   {_counted(tally.features)}"
    yield f"  Templates  {_counted(tally.templates)}"
    for title, findings in (("Refused", tally.refused), ("Different here", tally.different)):
        yield ""
        yield f"{title}:" if findings else f"{title}: nothing"
        for finding, count in findings.most_common():
            yield f"  {count} x {finding.what}"
            yield f"      {finding.remedy}"
    if tally.left_out:
        yield ""
        yield f"{tally.left_out} more are left out: a list has at most {MAX_ROWS} rows."


def as_json(tally: Tally, status: int) -> dict[str, object]:
    return {
        "format": FORMAT,
        "runtime": _runtime(tally),
        "exit_status": status,
        "clients": sorted(tally.clients),
        "features": dict(tally.features.most_common()),
        "templates": dict(tally.templates.most_common()),
        "refused": _listed(tally.refused),
        "different": _listed(tally.different),
        "left_out": tally.left_out,
    }


def _runtime(tally: Tally) -> str:
    return "firecracker" if tally.saves_memory else "container"


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.most_common()) or "none"


def _listed(findings: Counter[Finding]) -> list[dict[str, object]]:
    return [{**finding._asdict(), "count": count} for finding, count in findings.most_common()]
