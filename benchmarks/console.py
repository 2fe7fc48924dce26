"""Every page of the console in Chromium, for a team with many sandboxes and a full egress log."""

import asyncio
import dataclasses
import functools
import json
import shutil
import statistics
from collections.abc import Iterator

from sqlalchemy import Connection

from benchmarks.comparison import Result, Target
from benchmarks.rig import PROGRAMS, Rig
from conformance.bench.measures import WrongResult
from core.model import clock
from core.model.sandbox import Sandbox, new_id
from core.sandboxes import history
from core.sandboxes.records import Records
from core.storage.database import Database
from core.storage.schema import egress_audit
from core.teams.credentials import Credentials
from space import settings
from space.records import with_credentials
from tests.console.browsers import Browsers
from tests.harness.native import ok

SANDBOXES, RUNNING, AUDIT_RECORDS = 5000, 20, 1_000_000
_BATCH = 20_000
_RARE_AT = 2000  # Among the oldest, and not so old that the benchmark's own traffic pushes it out.


def pages(rig: Rig) -> Iterator[Result]:
    browsers = Browsers(rig.environments, rig.scratch / "console")
    shutil.copy(PROGRAMS / "console.mjs", browsers.home)
    with rig.server() as (server, _):
        wanted = {"timeout": 7200, "metadata": {"job": "nightly", "owner": "benchmark"}}
        made = [ok(server.api.post("/v1/sandboxes", json=wanted))["id"] for _ in range(RUNNING + 1)]
        *running, suspended = made
        ok(server.api.post(f"/v1/sandboxes/{suspended}/suspend"))
        found = settings.load({"data_dir": server.data_dir}, {}, None)
        with_credentials(found, functools.partial(_fill, suspended, running[0]))
        counts = ok(server.api.get("/v1/sandboxes?limit=1&count=true"))["counts"]
        if sum(counts.values()) != SANDBOXES:
            raise WrongResult(f"the server has these sandboxes: {counts}")
        done = browsers.run(server, "console.mjs", SANDBOX=running[0], SPARE=running[1])
    if done.returncode:
        raise WrongResult(done.stdout + done.stderr)
    for view in map(json.loads, done.stdout.splitlines()):
        name, times = view["name"], view["times"]
        yield Result(name, "ms", len(times), statistics.median(times), None, Target(most=1000))
        if "delay" in view:
            yield Result(f"{name}: a change shows after", "ms", 1, view["delay"])


async def _fill(suspended: str, busy: str, database: Database, credentials: Credentials) -> None:
    """The copies of the suspended sandbox are records with no disk, so none of them can wake."""
    records = Records(database, credentials.keyring)
    if (model := await records.get(suspended)) is None:
        raise WrongResult("the suspended sandbox has gone")
    copies = [_copy(model, number) for number in range(SANDBOXES - RUNNING - 1)]
    await asyncio.gather(*map(records.add, copies))

    def add_events(db: Connection) -> None:
        for copy in copies:
            history.note_checkpoint(db, copy)

    await database.run(add_events)
    ids = [copy.id for copy in copies]
    for first in range(0, AUDIT_RECORDS, _BATCH):
        rows = [
            _decision(number, model.team_id, ids[number % len(ids)] if number % 10 else busy)
            for number in range(first, first + _BATCH)
        ]
        await database.run(functools.partial(_insert, rows))


def _insert(rows: list[dict[str, object]], db: Connection) -> None:
    db.execute(egress_audit.insert(), rows)


def _copy(model: Sandbox, number: int) -> Sandbox:
    metadata = {**model.metadata, "run": f"number-{number:04}"}
    started_at = model.started_at - 1000 * (SANDBOXES - number)
    return dataclasses.replace(model, id=new_id(), metadata=metadata, started_at=started_at)


def _decision(number: int, team_id: str, sandbox_id: str) -> dict[str, object]:
    is_refused = number % 50 == 0
    return {
        "time": clock.now() - 50 * (AUDIT_RECORDS - number),
        "team_id": team_id,
        "sandbox_id": sandbox_id,
        "kind": "tls",
        "verdict": "refused" if is_refused else "allowed",
        "rule": "no rule allows it" if is_refused else "allow *.example.com",
        "name": "rare.example.com" if number == _RARE_AT else f"host-{number % 997}.example.com",
        "address": f"203.0.113.{number % 250}",
        "port": 443,
        "sent": 2000,
        "received": 50_000,
        "secrets": [],
    }
