"""Counting what a program did, and writing the counts as text or as JSON."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

from space.migration.findings import Finding, differences_of, refusal_of
from space.migration.tap import CREATE, Call

T = TypeVar("T", str, Finding)

FORMAT = 1
MAX_ROWS, MAX_TEXT = 200, 500


@dataclasses.dataclass
class Tally:
    saves_memory: bool = False
    clients: Counter[str] = dataclasses.field(default_factory=Counter)
    features: Counter[str] = dataclasses.field(default_factory=Counter)
    templates: Counter[str] = dataclasses.field(default_factory=Counter)
    refused: Counter[Finding] = dataclasses.field(default_factory=Counter)
    different: Counter[Finding] = dataclasses.field(default_factory=Counter)
    left_out: int = 0  # Counts what did not fit, because its table already had `MAX_ROWS` rows.

    @property
    def runtime(self) -> str:
        return "firecracker" if self.saves_memory else "container"

    def add(self, call: Call) -> None:
        self.features.update(set(call.features()))
        if client := call.client():
            self._count(self.clients, client)
        if call.is_for(*CREATE) and (template := call.request.get("templateID")):
            self._count(self.templates, str(template)[:MAX_TEXT])
        if refusal := refusal_of(call):
            self.refuse(refusal)
        elif 200 <= call.status < 300 and "code" not in call.reply:
            for finding in set(differences_of(call, saves_memory=self.saves_memory)):
                self._count(self.different, _shortened(finding))

    def refuse(self, finding: Finding) -> None:
        self._count(self.refused, _shortened(finding))

    def lines(self) -> Iterator[str]:
        """The lines hold clients' and guests' text, which the caller must escape."""
        yield f"Migration report ({self.runtime} runtime)"
        if not (self.features or self.refused):
            yield "  The program made no call to this server. If it should have, look for a domain,"
            yield "  URL, proxy or E2B_DEBUG that it sets itself, and for an SDK up to 2.6.4."
            return
        yield f"  Clients    {', '.join(sorted(self.clients)) or 'none that names itself'}"
        yield f"  Features   {_counted(self.features)}"
        yield f"  Templates  {_counted(self.templates)}"
        for title, findings in (("Refused", self.refused), ("Different here", self.different)):
            yield ""
            yield f"{title}:" if findings else f"{title}: nothing"
            for finding, count in findings.most_common():
                yield f"  {count} x {finding.what}"
                yield f"      {finding.remedy}"
        if self.left_out:
            yield ""
            yield f"{self.left_out} more are left out: a list has at most {MAX_ROWS} rows."

    def as_json(self, status: int) -> dict[str, object]:
        return {
            "format": FORMAT,
            "runtime": self.runtime,
            "exit_status": status,
            "clients": sorted(self.clients),
            "features": dict(self.features.most_common()),
            "templates": dict(self.templates.most_common()),
            "refused": _listed(self.refused),
            "different": _listed(self.different),
            "left_out": self.left_out,
        }

    def _count(self, table: Counter[T], row: T) -> None:
        if row in table or len(table) < MAX_ROWS:
            table[row] += 1
        else:
            self.left_out += 1


def _shortened(finding: Finding) -> Finding:
    return finding._replace(what=finding.what[:MAX_TEXT])


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.most_common()) or "none"


def _listed(findings: Counter[Finding]) -> list[dict[str, object]]:
    return [{**finding._asdict(), "count": count} for finding, count in findings.most_common()]
