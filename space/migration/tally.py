"""Counting what a program did."""

import dataclasses
from collections import Counter
from typing import TypeVar

from space.migration.differences import Finding, differences_of
from space.migration.features import CREATE, client_of, features_of
from space.migration.refusals import refusal_of
from space.migration.tap import Call

T = TypeVar("T", str, Finding)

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

    def add(self, call: Call) -> None:
        self.features.update(set(features_of(call)))
        if client := client_of(call):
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

    def _count(self, table: Counter[T], row: T) -> None:
        if row in table or len(table) < MAX_ROWS:
            table[row] += 1
        else:
            self.left_out += 1


def _shortened(finding: Finding) -> Finding:
    return finding._replace(what=finding.what[:MAX_TEXT])
