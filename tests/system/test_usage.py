"""Usage over a scripted day, by a clock that skips."""

import csv
import io
import re

import pytest

from tests.harness import native, skipping
from tests.harness.internet import A
from tests.harness.native import Box, ok
from tests.harness.servers import eventually

HOUR, MIB, GIB = 3600, 2**20, 2**30
FORMULA = '=HYPERLINK("x")'


@pytest.fixture(scope="module")
def day(internet, tmp_path_factory):
    """Returns a team's client and its server, once the day is over."""
    with skipping.running(tmp_path_factory.mktemp("wired")) as (server, skip):
        team = native.team(server, "metered")

        def create(project, **size):
            body = {"timeout": 24 * HOUR, "metadata": {"project": project}, **size}
            return Box(team, ok(team.post("/v1/sandboxes", json=body))["id"])

        def send(box, mebibytes):
            box.run(f"head -c {mebibytes}M /dev/zero | curl -sS -T - http://{A}/")

        def wait_for(name, least):
            eventually(lambda: total(team, name) >= least, 90)

        steady, small = create("search", cpus=2), create(FORMULA, cpus=1, memory_mb=512)
        send(steady, 20)
        small.run("head -c 500M /dev/urandom > kept")  # Its file system adds 5 MiB.
        skip(4 * HOUR)
        wait_for("sandbox_seconds", 8 * HOUR)  # In real hours, the meter would have had its turns.
        ok(small("POST /pause"))
        skip(2 * HOUR)
        wait_for("sandbox_seconds", 10 * HOUR)
        ok(small("POST /wake", json={"timeout": 24 * HOUR}))
        wait_for("sent_bytes", 20 * MIB)

        server.stop("KILL")  # Both run on, and are counted.
        skip(3 * HOUR)
        server.start()
        send(steady, 10)
        ok(small("POST /suspend"))
        skip(5 * HOUR)
        wait_for("sandbox_seconds", (14 + 7) * HOUR)

        server.cut_power()  # Nothing runs now, but what is stored stays.
        skip(10 * HOUR)
        server.start()
        wait_for("stored_gib_seconds", 1)
        yield team, server


def total(team, name, value=None):
    lines = ok(team.get("/v1/usage", params={"by": "project"} if value else {}))["items"]
    return sum(line[name] for line in lines if line["value"] == value)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("sandbox_seconds", None, (14 + 7) * HOUR),
        ("sandbox_seconds", FORMULA, 7 * HOUR),
        ("cpu_seconds", None, (2 * 14 + 7) * HOUR),
        ("memory_gib_seconds", None, (14 + 7 / 2) * HOUR),
        ("sent_bytes", "search", 30 * MIB),
        ("stored_gib_seconds", FORMULA, 500 * MIB / GIB * 15 * HOUR),
    ],
)
def test_each_amount_agrees_with_the_script(day, name, value, expected):
    print(name, found := total(day[0], name, value), expected)
    assert found == pytest.approx(expected, rel=0.02)


def test_the_csv_has_the_same_lines_and_no_formula(day):
    team, server = day
    days = ("--since", "2020-01-01", "--until", "2999-01-01")  # The command's clock never skipped.
    text = server.space("usage", "--team", "metered", "--by", "project", "--csv", *days)
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert {row["value"] for row in rows} == {"search", f"'{FORMULA}"}
    assert len({row["day"] for row in rows}) == 2
    assert sum(float(row["cpu_seconds"]) for row in rows) == pytest.approx(
        total(team, "cpu_seconds")
    )


def test_prometheus_has_each_teams_totals_and_a_team_sees_only_its_own(day):
    team, server = day
    page = native.operator(server).get("/metrics").text
    found = float(re.search(r'space_team_cpu_seconds_total{team="metered"} (\S+)', page)[1])
    assert found == pytest.approx(total(team, "cpu_seconds"))
    assert ok(server.api.get("/v1/usage"))["items"] == []
    assert team.get("/v1/usage?all_teams=true").status_code == 403
    assert team.get("/v1/usage?since=2026-02-30").status_code == 400
