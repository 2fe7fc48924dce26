"""`space audit`: what the egress gateway decided."""

import json
import sys
from typing import Annotated

import typer

from core.admin import audit as audit_log
from core.attachments.egress.audit import Line, needed
from core.attachments.egress.control import Decision
from core.host.logs import printable
from core.model import clock
from core.model.errors import InvalidRequest
from core.model.settings import Settings
from core.storage.database import Database
from space.cli.options import RECORDS, with_settings
from space.cli.printing import AsJson
from space.records import with_database


@with_settings(*RECORDS)
def audit(
    settings: Settings,
    team: Annotated[str | None, typer.Option(help="This team's sandboxes only.")] = None,
    sandbox: Annotated[str | None, typer.Option(help="This sandbox only.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Print the allow list that the run needed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print the egress gateway's decisions, oldest first."""
    if follow and suggest:
        raise InvalidRequest("--suggest describes a finished run, so it cannot --follow.")

    async def work(database: Database) -> None:
        lines = audit_log.read(database, team, sandbox, follow=follow)
        if suggest:
            _print_suggestion([line.decision async for line in lines], as_json)
            return
        async for line in lines:
            print(json.dumps(line.flat()) if as_json else _describe(line), flush=follow)

    with_database(settings, work)


def _describe(line: Line) -> str:
    it = line.decision
    words = [f"{clock.as_datetime(it.time):%FT%TZ}", it.sandbox_id, f"{it.verdict:7} {it.kind:4}"]
    words += filter(None, (it.name, it.address and f"{it.address}:{it.port}", f"({it.rule})"))
    if it.verdict == "closed":
        words.append(f"sent={it.sent} received={it.received}")
    if it.verdict == "dropped":
        words.append(f"missing={it.missing or 'unknown'}")
    if it.secrets:
        words.append(f"secrets={','.join(it.secrets)}")
    return printable(" ".join(words))


def _print_suggestion(decisions: list[Decision], as_json: bool) -> None:
    reached, refused = needed(decisions)
    network = {"allow_out": sorted(reached), "deny_out": ["0.0.0.0/0"]}
    if as_json:
        print(json.dumps({"network": network, "refused": sorted(refused)}))
    else:
        print(f"network={json.dumps(network)}")
    if refused and not as_json:
        print(f"# Tried and refused; add what the run should reach: {json.dumps(sorted(refused))}")
    if gaps := [each for each in decisions if each.verdict == "dropped"]:
        count = sum(gap.missing or 0 for gap in gaps)
        amount = f"{count} records are" if count else "Some records may be"
        print(f"# {amount} missing from the log, so the list may be too short.", file=sys.stderr)
