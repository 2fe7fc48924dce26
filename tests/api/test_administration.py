"""The operator's routes and commands, which work on the same records."""

import contextlib
import json
import re
import shlex
import sqlite3
from pathlib import Path

import httpx
import pytest
from e2b import Sandbox

from tests.harness import ledger, native
from tests.harness.hosts import ThisMachine
from tests.harness.ledger import NO_POOLS
from tests.harness.native import Box, ok, refusal
from tests.harness.receiver import TYPES
from tests.harness.servers import eventually, serving

INTERPRETER = "code-interpreter-v1"
DUMP = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).iterdump(), sep=chr(10))"


@pytest.fixture(scope="module")
def server(internet):
    """The build's first step times out here, where no package host can be reached."""
    with serving(ThisMachine(), "container", *NO_POOLS, "--build-timeout", "3s") as server:
        yield server


@pytest.fixture(scope="module")
def operator(server):
    return native.operator(server)


def test_a_key_works_from_creation_until_revoked(server, operator):
    made = ok(operator.post("/v1/keys", json={"team": "zoo"}))
    zoo = httpx.Client(base_url=server.url, headers={"X-API-Key": made["key"]})
    assert ok(zoo.get("/v1/me"))["team"] == "zoo"

    def listed():
        return next(each for each in ok(operator.get("/v1/keys"))["items"] if each["team"] == "zoo")

    assert eventually(lambda: listed()["last_used_at"]) >= made["created_at"][:19]
    assert listed() | {"last_used_at": None} == made | {"key": None}
    assert made["id"] in server.space("keys", "list")

    ok(operator.delete(f"/v1/keys/{made['id']}"))
    assert refusal(zoo.get("/v1/me")) == (401, "unauthorized")
    assert refusal(operator.delete(f"/v1/keys/{made['id']}")) == (404, "not_found")
    assert refusal(operator.post("/v1/keys", json={"team": "No Good"})) == (400, "invalid_request")


def test_the_route_replaces_a_quota_and_the_command_changes_a_part(server, operator):
    small = native.team(server, "small")
    server.space("quotas", "set", "small", "--builds", "1")
    quota = ok(operator.put("/v1/quotas/small", json={"running": 0, "snapshots": None}))
    assert [quota[name] for name in ("running", "snapshots", "builds")] == [0, None, 100]
    assert refusal(small.post("/v1/sandboxes")) == (429, "over_quota")

    server.space("quotas", "set", "small", "--cpus", "4")
    quota["cpus"] = 4
    assert quota in ok(operator.get("/v1/quotas"))["items"]
    assert quota.pop("team") == "small"
    assert quota == json.loads(server.space("quotas", "list", "--json"))["small"]


@pytest.mark.parametrize(
    ("team", "body", "status"),
    [
        ("nobody", {"running": 1}, 404),
        *(("default", body, 400) for body in ({"running": -1}, {"runing": 1}, {"cpus": "2"})),
    ],
)
def test_a_bad_quota_is_refused(operator, team, body, status):
    assert operator.put(f"/v1/quotas/{team}", json=body).status_code == status


def test_the_command_follows_a_public_build_to_its_end(server, operator):
    def build(name):
        unused = "E2B_API_URL=http://127.0.0.1:9"
        return server.host.run(f"{unused} {server.command('templates', 'build', name, '--force')}")

    status, output = build(INTERPRETER)
    assert status == 1
    assert "The build failed" in output
    assert f"{INTERPRETER} was not built: it took over 3 s" in output
    shared = ok(operator.get(f"/v1/templates/{INTERPRETER}", headers={"Space-Team": "shared"}))
    assert [(each["status"], each["memory_mb"]) for each in shared["builds"]] == [("error", 2048)]
    status, output = build("desk")
    assert (status, "'desk' is not a public template. There are: code-" in output) == (1, True)


def test_a_key_stops_at_its_expiry(server, operator):
    made = ok(operator.post("/v1/keys", json={"label": "for an hour", "expires_in": 3600}))
    brief = {"X-API-Key": ok(operator.post("/v1/keys", json={"expires_in": 1}))["key"]}
    eventually(lambda: "has expired" in server.api.get("/sandboxes", headers=brief).text)
    assert server.api.get("/sandboxes", headers={"X-API-Key": made["key"]}).is_success
    assert "for an hour" in server.space("keys", "list")
    for body in ({"label": "two\nlines"}, {"expires_in": 0}):
        assert refusal(operator.post("/v1/keys", json=body)) == (400, "invalid_request")


def test_each_quota_says_what_it_counts(server, operator):
    team = native.team(server, "counted")

    def refused_by(**limits):
        ok(operator.put("/v1/quotas/counted", json=limits))
        response = team.post("/sandboxes", json={"templateID": "base"})
        assert response.status_code == 429
        return response.json()["message"]

    with native.box(team) as box:
        assert "15000 MiB of disk in running sandboxes, and would have 20480" in refused_by(
            disk_mb=15_000
        )
        box.run("head -c 30M /dev/urandom > kept")
        snapshot = ok(box("POST /snapshots"))["name"]
        assert "20 MiB stored in suspended sandboxes, snapshots" in refused_by(stored_mb=20)
        assert refusal(box("POST /snapshots")) == (429, "over_quota")
        ok(team.delete(f"/v1/templates/{snapshot}"))
        with native.box(team):
            pass
        ok(box("POST /pause"))
        assert "a container that is paused in memory counts as running" in refused_by(running=1)


def test_the_sdk_waits_out_a_limit_on_requests(server, operator):
    team = native.team(server, "hasty")
    ok(operator.patch("/v1/quotas/hasty", json={"requests": 2}))
    answers = [team.get("/sandboxes") for _ in range(50)]
    refused = next(each for each in answers if each.status_code == 429)
    assert answers[0].is_success
    assert refused.headers["retry-after"] == "1"
    assert "2 requests a second" in refused.json()["message"]
    options = server.options | {"api_key": team.headers["X-API-Key"]}
    assert Sandbox.list(**options).next_items() == []


def test_a_team_is_deleted_with_all_that_it_owns(server, operator):
    def traces():
        script = f"{server.host.python} -c {shlex.quote(DUMP)} {server.data_dir}/records/space.db"
        return [line for line in server.host.sh(script).splitlines() if team_id in line]

    server.space("teams", "create", "leaving")
    team = native.team(server, "leaving")
    team_id = ok(team.get("/teams"))[0]["teamID"]
    ok(team.put("/v1/secrets/token", json={"value": "sesame"}))
    hook = {"name": "n", "url": "http://a.test", "events": TYPES, "signatureSecret": "sesame"}
    ok(team.post("/events/webhooks", json=hook))
    with native.box(server.api) as bystander:
        running, suspended = (Box(team, ok(team.post("/v1/sandboxes"))["id"]) for _ in range(2))
        running.run("curl -s a.test; true")
        ok(running("POST /snapshots"))
        ok(suspended("POST /suspend"))
        assert traces()

        assert server.space("teams", "delete", "leaving", "--yes") == "Deleted the team leaving."
        assert refusal(team.get("/v1/me")) == (401, "unauthorized")
        assert traces() == []
        assert bystander.run("echo here") == "here\n"
    ledger.check(server)
    assert refusal(operator.delete("/v1/teams/default")) == (409, "wrong_state")
    assert ok(native.team(server, "leaving").get("/v1/secrets"))["items"] == []


def test_a_cordoned_machine_keeps_its_sandboxes_and_takes_no_more(server, operator):
    name = ok(operator.get("/v1/nodes"))["items"][0]["name"]
    with native.box(server.api) as box:
        server.space("nodes", "--cordon", name)
        eventually(lambda: ok(operator.get("/v1/nodes"))["items"][0]["mode"] == "cordoned")
        assert "cordoned" in server.api.post("/v1/sandboxes").json()["message"]
        assert box.run("echo here") == "here\n"
    ok(operator.put(f"/v1/nodes/{name}", json={"mode": "open"}))
    eventually(lambda: ok(operator.get("/v1/nodes"))["items"][0]["vacancies"])
    assert refusal(operator.put("/v1/nodes/nowhere", json={"mode": "open"})) == (404, "not_found")


def test_the_log_says_who_changed_what_from_where(server):
    remote = f"SUDO_USER=ada SPACE_OPERATOR_KEY={server.space('keys', 'operator')}"
    server.host.sh(f"{remote} {server.host.space} teams create far --url {server.url}")
    server.host.sh(f"SUDO_USER=bo {server.command('quotas', 'set', 'far', '--stored', '2GiB')}")
    first, second = json.loads(server.space("changes", "--json"))[-2:]
    assert re.fullmatch(r"ada@\S+ from 127.0.0.1", first["actor"])
    assert re.fullmatch(r"bo@\S+ from the command line", second["actor"])
    assert first["message"] == "Made the team far."
    assert second["message"] == 'Set the quota of far: {"stored_mb":2048}'


def test_a_caller_cannot_choose_its_address_in_the_log(operator):
    claim = {"Space-Actor": "eve", "X-Forwarded-For": "the command line"}
    ok(operator.post("/v1/keys", json={"team": "mistyped"}, headers=claim))
    _, made = ok(operator.get("/v1/changes?order=newest&limit=2"))["items"]
    assert made["actor"] == "eve from the command line, 127.0.0.1"
    assert made["message"] == "Made the team mistyped."


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("keys create --team reserch --expires 3M", 0, "the new team reserch. It expires at 2"),
        ("quotas set default --stored 10TiB --running none", 0, "stored (MiB) 10485760"),
        ("usage --since 2020-1-1 --until 2020-1-2", 0, "Nothing was used"),
        ("usage --since yesterday", 1, "--since cannot be 'yesterday': write it like"),
        ("keys revoke e2b_sesame", 1, "No key has that id"),
    ],
)
def test_a_command_says_how_it_read_what_was_typed(server, words, status, said):
    at_a_terminal = ["script", "-qec", server.command(*words.split()), "/dev/null"]
    found, output = server.host.run(shlex.join(at_a_terminal))
    assert (found, said in output, "sesame" in output) == (status, True, False), output


def test_the_identity_key_can_be_rotated_before_its_first_use(operator):
    for step in ("rotate", "retire"):
        ok(operator.post(f"/v1/server-keys/identity/{step}", json={}))


def test_a_rotation_leaves_no_old_key_in_the_records_files(server, operator):
    with native.box(server.api, env={"A": "b"}):
        records = Path(server.data_dir, "records")
        with contextlib.closing(sqlite3.connect(records / "space.db")) as db:
            old = db.execute("SELECT wrapped FROM server_keys").fetchall()
        ok(operator.post("/v1/server-keys/encryption/rotate", json={}))
        left = b"".join(each.read_bytes() for each in records.glob("space.db*"))
    assert old
    assert not [wrapped for (wrapped,) in old if wrapped in left]


@pytest.mark.slow
def test_only_a_build_needs_a_running_server():
    with serving(ThisMachine(), "container", *NO_POOLS) as server:
        server.stop()
        key = server.space("keys", "create", "--team", "early")
        server.space("quotas", "set", "early", "--running", "0")
        server.host.sh(f"echo x | {server.command('secrets', 'set', 'a', '--team', 'early')}")
        assert "team:early" in server.space("secrets", "list")
        assert server.space("audit") == ""
        status, output = server.host.run(server.command("templates", "build", INTERPRETER))
        assert (status, "No server is running" in output) == (1, True)

        server.start()
        created = server.api.post("/v1/sandboxes", headers={"X-API-Key": key})
        assert refusal(created) == (429, "over_quota")
