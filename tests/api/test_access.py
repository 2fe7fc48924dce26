"""Whose key reaches what."""

import re

import httpx
import pytest

from core.api.routes import ROUTES
from core.web.routing import Who
from tests.harness import native
from tests.harness.native import ok, refusal
from tests.harness.servers import eventually

BODIES = {
    "run_command": {"command": "true"},
    "roll_back": {"snapshot": "base"},
    "send_signal": {"signal": "SIGKILL"},
    "set_timeout": {"timeout": 1},
}


def each(routes):
    return pytest.mark.parametrize("route", routes, ids=lambda route: route.handler.__name__)


@pytest.fixture(scope="module")
def stranger(container):
    return native.team(container, "stranger")


@pytest.fixture(scope="module")
def reader(container):
    key = container.space("keys", "create", "--read-only")
    return httpx.Client(base_url=container.url, headers={"X-API-Key": key})


@pytest.fixture(scope="module")
def victim(container):
    with native.box(container.api) as box, box.start("cat", stdin=True) as events:
        box.command = next(events)["id"]
        yield box


def test_every_route_takes_a_key(container):
    paths = [(route.method, re.sub(r"\{\w+\}", "x", route.path)) for route in ROUTES]
    with httpx.Client(base_url=container.url) as client:
        for method, path in [*paths, ("GET", "/metrics")]:
            for headers in ({}, {"X-API-Key": "wrong"}, {"Authorization": "Bearer"}):
                assert refusal(client.request(method, path, headers=headers)) == (
                    401,
                    "unauthorized",
                )


@each([route for route in ROUTES if "{id}" in route.path])
def test_another_teams_sandbox_does_not_exist(stranger, victim, route):
    path = route.path.format(id=victim.sandbox_id, command=victim.command)
    fields = getattr(route.types.get("query"), "__struct_fields__", ())
    params = {name: "/tmp" for name in ("path", "to") if name in fields}
    body = BODIES.get(route.handler.__name__)
    response = stranger.request(route.method, path, params=params, json=body)
    assert refusal(response) == (404, "not_found")
    assert "doesn't exist or you don't have access" in response.json()["message"]


def test_another_teams_sandbox_takes_no_secret_and_shows_in_no_list(stranger, victim):
    scope = {"sandbox": victim.sandbox_id}
    assert stranger.put("/v1/secrets/a", params=scope, json={"value": "b"}).status_code == 404
    for path in ("/v1/sandboxes", "/v1/audit", "/v1/snapshots", "/v1/history"):
        assert ok(stranger.get(path))["items"] == []


def test_a_teams_key_reaches_no_route_of_the_operators(api):
    lines = [f"{route.method} {route.path}" for route in ROUTES if route.who is Who.OPERATOR]
    assert lines == [
        *("GET /v1/owners/{sandbox}", "GET /v1/nodes", "PUT /v1/nodes/{name}"),
        *("POST /v1/teams", "GET /v1/teams", "DELETE /v1/teams/{team}"),
        *("POST /v1/keys", "GET /v1/keys", "DELETE /v1/keys/{key_id}"),
        *("GET /v1/quotas", "PUT /v1/quotas/{team}", "PATCH /v1/quotas/{team}", "GET /v1/changes"),
        "POST /v1/public-templates/{name}/builds",
        *("POST /v1/server-keys/{kind}/rotate", "POST /v1/server-keys/{kind}/retire"),
        "PUT /v1/teams/{team}/data-key",
    ]
    for line in (*lines, "GET /metrics"):
        assert refusal(api.request(*line.split())) == (403, "forbidden")
    assert refusal(api.get("/v1/me", headers={"Space-Team": "default"})) == (403, "forbidden")
    assert ok(api.get("/v1/me"))["operator"] is False


def test_the_operator_acts_for_any_team(container, stranger, victim):
    operator = native.operator(container)
    assert "stranger" in [each["name"] for each in ok(operator.get("/v1/teams"))["items"]]
    assert ok(operator.get(victim.path))["id"] == victim.sandbox_id
    assert ok(operator.get("/v1/me", headers={"Space-Team": "stranger"}))["team"] == "stranger"
    assert operator.get(victim.path, headers={"Space-Team": "stranger"}).status_code == 404
    assert operator.get("/v1/me", headers={"Space-Team": "nobody"}).status_code == 404
    (node,) = ok(operator.get("/v1/nodes"))["items"]
    assert (node["phase"], node["sandboxes"] >= 1, 0 < node["load"] < 1) == ("ready", True, True)


def test_a_guests_answer_is_never_cached_as_the_servers_own(container, victim):
    with victim.start(
        "python3 -m http.server 8000 -d /tmp 2>&1", env={"PYTHONUNBUFFERED": "1"}
    ) as events:
        assert any("Serving" in event.get("text", "") for event in events)
    named = {"E2b-Sandbox-Id": victim.sandbox_id, "E2b-Sandbox-Port": "8000"}
    response = httpx.get(f"{container.url}/", headers=named)
    assert "Directory listing" in response.text
    assert response.headers["vary"] == "E2b-Sandbox-Id"


@each([route for route in ROUTES if route.who is Who.TEAM])
def test_a_read_only_key_changes_nothing_and_enters_no_sandbox(reader, victim, route):
    path = re.sub(r"\{(?!id).*?\}", "x", route.path).format(id=victim.sandbox_id)
    fields = getattr(route.types.get("query"), "__struct_fields__", ())
    params = {"path": "/etc/hostname"} if "path" in fields else {}
    with reader.stream(route.method, path, params=params) as response:
        is_refused = response.status_code == 403
    assert is_refused == (
        route.method != "GET"
        or bool(re.search("files|direct|commands|content|listeners|screen|builds/.*/logs", path))
    )


def test_a_read_only_key_is_given_no_token(reader, victim):
    assert ok(reader.get(victim.path))["traffic_token"] is None
    assert not [name for name in ok(reader.get(victim.path[3:])) if "Token" in name]
    assert reader.post(f"{victim.path[3:]}/connect", json={"timeout": 60}).status_code == 403
    assert reader.get("/templates/x/files/digest").status_code == 403


def test_a_read_only_key_sees_no_credential_in_a_rule_or_on_a_command_line(container, reader):
    network = {"headers": {"a.test": {"Authorization": "Bearer sesame"}}}
    network["proxy"] = {"address": "proxy.test:1080", "username": "sesame", "password": "p"}
    with native.box(container.api, network=network) as box:
        with box.start("false --password=sesame") as events:
            list(events)
        for path in ("/v1/sandboxes", box.path, box.path[3:], f"{box.path}/timeline"):
            assert "sesame" in str(ok(container.api.get(path)))
            assert "sesame" not in str(ok(reader.get(path)))


def test_a_read_only_key_sees_no_command_of_a_build(container, reader):
    made = ok(container.api.post("/v1/templates/told/builds", json={"run": ["false sesame"]}))
    build = f"/templates/told/builds/{made['id']}"
    eventually(lambda: ok(container.api.get(f"/v1{build}"))["error"], 120)
    logs = f"{build}/logs", f"/v1{build}/logs"
    for path in ("/v1/templates", "/v1/templates/told", f"/v1{build}", f"{build}/status", *logs):
        assert "sesame" in container.api.get(path).text
        assert "sesame" not in (answer := reader.get(path)).text
        assert answer.status_code == (403 if path in logs else 200)
    ok(container.api.delete("/v1/templates/told"))


def test_a_read_only_key_sees_no_randomised_placeholder(container, reader):
    made = ok(container.api.put("/v1/secrets/drawn", json={"value": "v", "randomised": True}))
    for path in ("/v1/secrets", "/v1/secrets/drawn", "/secrets", "/secrets/drawn"):
        assert made["placeholder"] in container.api.get(path).text
        assert made["placeholder"] not in str(ok(reader.get(path)))
    ok(container.api.delete("/v1/secrets/drawn"))
    pinned = container.api.put("/v1/secrets/drawn", json={"value": "v", "headers": ["a" * 257]})
    assert refusal(pinned) == (400, "invalid_request")


def test_the_key_for_metrics_reads_nothing_else(container):
    key = container.space("keys", "metrics")
    with httpx.Client(base_url=container.url, headers={"Authorization": f"Bearer {key}"}) as client:
        assert "space_vacancies" in client.get("/metrics").text
        for route in ROUTES:
            path = re.sub(r"\{\w+\}", "x", route.path)
            assert refusal(client.request(route.method, path)) == (403, "forbidden")
        assert client.get("/sandboxes", headers={"X-API-Key": key}).status_code == 401
