import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import Headers

from space.migration import findings
from space.migration.tally import MAX_ROWS, MAX_TEXT, Tally
from space.migration.tap import Call

START = "POST /process.Process/Start"


def tally_of(*calls, saves_memory=False):
    tally = Tally(saves_memory)
    for route, request, status, reply in calls:
        sent, received = (bytearray(json.dumps(each).encode()) for each in (request, reply))
        tally.add(Call(route, Headers(), status, sent, received))
    return tally


def command(script):
    return START, {"process": {"cmd": "bash", "args": ["-l", "-c", script]}}, 200, {}


@pytest.mark.parametrize(
    ("script", "word"),
    [
        ("systemctl start a", "systemd"),
        ("cd / && sudo -E systemctl start a", "systemd"),
        ("if x; then /bin/systemctl start a; fi", "systemd"),
        ("A=1 sudo -u root timeout 5 docker ps", "container"),
        ("x=$(ping -c1 a)", "ICMP"),
        ("true\n  docker ps", "container"),
        ("echo ping; cat docker-compose.yml; ./mount.sh; pip install docker; pingpong", None),
    ],
)
def test_a_program_counts_only_where_it_is_run(script, word):
    found = [finding.what for finding in tally_of(command(script)).different]
    assert [word in what for what in found] == ([True] if word else [])


def test_an_auto_pause_and_deleting_a_tag_are_differences():
    calls = (
        ("POST /sandboxes", {"autoPause": True}, 201, {}),
        ("DELETE /templates/a%3Ab", {}, 204, {}),
    )
    assert list(tally_of(*calls).different) == [findings.FROZEN, findings.ONE_TAG]


def test_a_microvm_has_none_of_a_containers_differences():
    calls = command("docker ps"), ("POST /sandboxes/ID/fork", {}, 201, [])
    assert len(tally_of(*calls).different) == 2
    assert not tally_of(*calls, saves_memory=True).different


@pytest.mark.parametrize(
    ("entry", "by_name"), [("*.a.test", True), ("10.0.0.0/8", False), ("fd00::/8", False)]
)
def test_an_allowed_name_is_a_difference_and_an_address_is_not(entry, by_name):
    tally = tally_of(("PUT /sandboxes/ID/network", {"allowOut": [entry]}, 204, {}))
    assert (findings.BY_NAME in tally.different) == by_name


@pytest.mark.parametrize(
    ("route", "status", "code", "is_refusal"),
    [
        ("GET /files", 404, 404, False),
        ("DELETE /sandboxes/ID", 404, 404, False),
        ("POST /filesystem.Filesystem/Stat", 400, "invalid_argument", False),
        ("POST /sandboxes/ID/timeout", 400, 400, True),
        ("POST /sandboxes", 429, 429, True),
        ("GET /sandboxes", 401, 401, True),
        ("POST /files", 507, 507, True),
    ],
)
def test_a_failure_that_any_server_has_is_no_refusal(route, status, code, is_refusal):
    tally = tally_of((route, {}, status, {"code": code, "message": "why"}))
    assert bool(tally.refused) == is_refusal


def test_the_report_is_bounded():
    calls = (("POST /sandboxes", {}, 400, {"message": f"{n}" + "a" * 9999}) for n in range(250))
    tally = tally_of(*calls)
    assert (len(tally.refused), tally.left_out) == (MAX_ROWS, 250 - MAX_ROWS)
    assert {len(finding.what) for finding in tally.refused} == {MAX_TEXT}


@given(st.sampled_from(["POST /sandboxes", START, "interpreter"]), st.binary(), st.binary())
def test_any_bytes_in_a_failed_call_are_counted(route, sent, received):
    (tally := Tally()).add(Call(route, Headers(), 400, bytearray(sent), bytearray(received)))
    assert tally.features
