"""Compares two reports by their outcomes, ignoring timings and the wording of failures."""

from dataclasses import dataclass

from conformance.runner.report import Case, Report


@dataclass(frozen=True)
class Difference:
    id: str
    a: Case | None
    b: Case | None

    @property
    def extension(self) -> bool:
        return any(case.extension for case in (self.a, self.b) if case)


def between(a: Report, b: Report) -> list[Difference]:
    in_a, in_b = ({case.id: case for case in report.cases} for report in (a, b))
    return [
        Difference(case_id, in_a.get(case_id), in_b.get(case_id))
        for case_id in sorted(in_a.keys() | in_b.keys())
        if not (case_id in in_a and case_id in in_b and _agree(in_a[case_id], in_b[case_id]))
    ]


def _agree(a: Case, b: Case) -> bool:
    """Compares the cases' outcomes, and the outcomes of the variants that both reports have."""
    in_a = {variant.name: variant.outcome for variant in a.variants}
    shared = (in_a[each.name] is each.outcome for each in b.variants if each.name in in_a)
    return a.outcome is b.outcome and all(shared)
