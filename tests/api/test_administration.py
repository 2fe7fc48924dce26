"""The operator's routes and commands, which work on the same records."""

import json

import httpx
import pytest

from tests.harness import native
from tests.harness.hosts import ThisMachine
from tests.harness.ledger import NO_POOLS
from tests.harness.native import ok, refusal
from tests.harness.servers import serving

INTERPRETER = "code-interpreter-v1"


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
    assert made | {"key": None} in ok(operator.get("/v1/keys"))["items"]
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
        return server.host.run(f"{unused} {server.command('templates', 'build', name)}")

    status, output = build(INTERPRETER)
    assert status == 1
    assert "The build failed" in output
    assert output.endswith(f"{INTERPRETER} was not built.\n")
    shared = ok(operator.get(f"/v1/templates/{INTERPRETER}", headers={"Space-Team": "shared"}))
    assert [(each["status"], each["memory_mb"]) for each in shared["builds"]] == [("error", 2048)]
    assert build("desktop") == (1, f"space: SPACE has a recipe for {INTERPRETER} alone.\n")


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
