"""Webhooks: what a receiver is sent, what is tried again, and where a URL may lead."""

import contextlib
import json
import sqlite3
import time
import uuid
from pathlib import Path

import pytest

from core.network.authority import server_context
from core.storage.data_dir import DataDir
from tests.harness import native, skipping
from tests.harness.hosts import ThisMachine
from tests.harness.internet import HTTP_PROXY, PRIVATE, ROUTER, A
from tests.harness.native import ok
from tests.harness.receiver import KINDS, SECRET, TYPES, Receiver, check_lives_through_faults
from tests.harness.servers import eventually, serving

CREATED = TYPES[:1]


@pytest.fixture
def api(container):
    """A team of its own, so that its webhooks hear of no other test's sandboxes."""
    with native.team(container, name := f"t{uuid.uuid4().hex[:8]}") as client:
        yield client
    ok(native.operator(container).delete(f"/v1/teams/{name}"))


@pytest.fixture
def receiver(internet):
    with Receiver(internet) as running:
        yield running


def create(api, **fields):
    return ok(api.post("/v2/sandboxes", json={"templateID": "base", **fields}))["sandboxID"]


def count(server, rows):
    with contextlib.closing(sqlite3.connect(DataDir(Path(server.data_dir)).database)) as records:
        return records.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def attempts(api, route, least=1, **query):
    def logged():
        groups = ok(api.get(f"{route}/deliveries", params=query))["data"]
        found = [attempt for group in groups for attempt in group["attempts"]]
        return len(found) >= least and found

    return eventually(logged, 60)


def test_a_receiver_is_told_of_a_whole_life(container, api, receiver):
    route = receiver.register(api, url=receiver.url.replace("//", "//me:p%40ss@"))
    container.create().kill()  # Another team's.
    path = f"/sandboxes/{(sandbox_id := create(api, metadata={'user': 'é'}))}"
    ok(api.put(f"{path}/network", json={"allowOut": ["a.test", A], "denyOut": ["0.0.0.0/0"]}))
    for step in ("pause", "resume", "snapshots"):
        ok(api.post(f"{path}/{step}"))
    ok(api.delete(path))

    logged = attempts(api, route, len(KINDS), orderAsc=True)
    assert [each["type"] for each in receiver.accepted] == TYPES
    created, updated, paused, resumed, _, killed = receiver.accepted
    assert {each["sandbox_id"] for each in receiver.accepted} == {sandbox_id}
    assert created["event_data"] == {"sandbox_metadata": {"user": "é"}}
    assert updated["event_data"]["network_egress"] == {
        "allowed_cidrs": [A],
        "allowed_domains": ["a.test"],
        "denied_cidrs": ["0.0.0.0/0"],
    }
    assert (killed["event_data"]["kill_reason"], killed["version"]) == ("request", "v2")
    runs = [each["sandbox_execution_id"] for each in (created, paused, resumed, killed)]
    assert runs[0] == runs[1] != runs[2] == runs[3]

    target, headers, body = receiver.requests[0]
    assert (target, headers["Authorization"]) == ("/hook?to=me", "Basic bWU6cEBzcw==")
    assert route.endswith(headers["e2b-webhook-id"])
    assert (logged[0]["id"], logged[0]["requestBody"]) == (
        headers["e2b-delivery-id"],
        body.decode(),
    )
    assert headers["e2b-signature"] not in json.dumps(logged)
    stats = ok(api.get(f"{route}/stats"))
    assert (stats["total"], stats["failed"]) == (sum(b["total"] for b in stats["buckets"]), 0)
    assert stats["total"] == len(KINDS)

    first = ok(api.get(f"{route}/deliveries", params={"limit": 4}))
    rest = ok(api.get(f"{route}/deliveries", params={"cursor": first["nextCursor"]}))
    assert [each["eventType"] for each in first["data"] + rest["data"]] == TYPES[::-1]
    assert rest["nextCursor"] is None
    assert len(attempts(api, route, eventType=",".join(TYPES[:2]))) == 2
    assert container.api.get(route).status_code == 404
    assert container.api.get(f"/events{path}").status_code == 404
    secrets = f"grep -rlE '{SECRET}|to=me' {container.data_dir}/records"
    assert container.host.run(secrets) == (1, "")


@pytest.mark.parametrize(
    "url",
    [
        *(f"http://{host}/" for host in (PRIVATE, "private.test", f"[::ffff:{PRIVATE}]")),
        *(f"http://{host}:1/" for host in ("127.0.0.1", "localhost", "[::1]", ROUTER)),
    ],
)
def test_a_url_may_lead_only_where_a_sandbox_may_go(container, url):
    body = {"name": "n", "url": url, "events": TYPES, "signatureSecret": SECRET}
    reply = container.api.post("/events/webhooks", json=body)
    assert (reply.status_code, "--egress-private-allow" in reply.text) == (400, True)


@pytest.mark.parametrize(
    "fields",
    [
        *({"url": each} for each in ("", "a.test", "ftp://a.test", "http://", "http://a.test:x")),
        *({"url": f"http://a.test/{path}"} for path in ("\r\nA: b", "é", "x" * 2048)),
        {"url": "http://2130706433/"},
        *({"name": each} for each in ("", "\0", "x" * 257)),
        *({"events": each} for each in ([], ["created"])),
        *({"signatureSecret": each} for each in ("", None, "x" * 1025)),
    ],
    ids=lambda fields: repr(fields)[:40],
)
def test_a_bad_webhook_is_refused(container, fields):
    body = {"name": "n", "url": "http://a.test", "events": TYPES, "signatureSecret": SECRET}
    assert container.api.post("/events/webhooks", json=body | fields).status_code == 400
    assert ok(container.api.get("/events/webhooks")) == []


@pytest.mark.slow
def test_a_team_has_a_limit_and_a_read_only_key_sees_no_credential(container, api, receiver):
    route, *_ = [receiver.register(api) for _ in range(20)]
    with pytest.raises(AssertionError, match="may have 20 webhooks"):
        receiver.register(api)
    create(api)
    name = ok(api.get("/teams"))[0]["name"]
    api.headers["X-API-Key"] = container.space("keys", "create", "--team", name, "--read-only")
    shown = [attempts(api, route), ok(api.get(route)), ok(api.get("/events/webhooks"))]
    assert "to=me" not in json.dumps(shown)
    assert {(each["responseHeaders"], each["responseBody"]) for each in shown[0]} == {("{}", None)}


@pytest.mark.slow
def test_a_name_that_comes_to_lead_inwards_is_sent_nothing(api, internet, monkeypatch):
    with Receiver(internet, PRIVATE, "moving.test") as inside:
        monkeypatch.setitem(internet.names, "moving.test", A)
        route = inside.register(api, events=CREATED)
        internet.names["moving.test"] = PRIVATE
        create(api)
        assert attempts(api, route)[0]["errorClass"] == "request_error"
        assert inside.requests == []


@pytest.mark.slow
def test_each_kind_of_failure_is_logged(api, internet, receiver):
    receiver.status = 307
    for_another_name = server_context(internet.authority.issue("b.test"))
    with Receiver(internet, tls=for_another_name) as impostor:
        urls = (receiver.url, "http://nowhere.test", "http://a.test/silent", impostor.url)
        routes = [receiver.register(api, url=url, events=CREATED) for url in urls]
        create(api)
        failed = [attempts(api, route, deliveryStatus="failed")[0] for route in routes]
    classes = [each["errorClass"] for each in failed]
    assert classes == ["http_error", "dns_error", "timeout", "transport_error"]
    assert (failed[0]["responseHttpStatusCode"], len(failed[0]["responseBody"])) == (307, 1024)
    assert {target for target, _, _ in receiver.requests} == {"/hook?to=me"}
    assert ("certificate" in failed[3]["errorMessage"], impostor.requests) == (True, [])


@pytest.mark.slow
def test_a_team_that_is_deleted_during_a_delivery_leaves_no_key(container, receiver):
    api, receiver.delay = native.team(container, "fleeting"), 8
    team_id = ok(api.get("/teams"))[0]["teamID"]
    receiver.register(api, events=CREATED)
    create(api)
    eventually(lambda: receiver.requests)
    container.space("teams", "delete", "fleeting", "--yes")
    eventually(lambda: receiver.accepted)
    time.sleep(1)  # For the server to take the answer in.
    assert count(container, f"server_keys WHERE owner = '{team_id}'") == 0


@pytest.mark.slow
def test_the_operators_proxy_and_private_hosts(internet):
    flags = ("--egress-proxy", f"http://{PRIVATE}:{HTTP_PROXY}")
    with (
        serving(ThisMachine(), "container", *flags, "--egress-private-allow", "private.test") as it,
        Receiver(internet, tls=server_context(internet.authority.issue("a.test"))) as public,
        Receiver(internet, PRIVATE, "private.test") as inside,
    ):
        internet.reset()
        for each in (public, inside):
            each.register(it.api, events=CREATED)
        create(it.api)
        eventually(lambda: public.accepted and inside.accepted)
        assert len(internet.at(PRIVATE, "connection")) == 1  # The proxy's, for the public one.


@pytest.mark.slow
def test_retries_follow_the_webhook_and_then_end(tmp_path, receiver):
    with skipping.running(tmp_path) as (server, skip):
        route = receiver.register(api := server.api, events=CREATED, signatureSecret="old")
        create(api)
        assert attempts(api, route)[0]["responseHttpStatusCode"] == 401
        server.space("keys", "rotate", "encryption")
        ok(api.patch(route, json={"signatureSecret": SECRET}))
        skip(10)
        eventually(lambda: receiver.accepted)
        assert len({headers["e2b-delivery-id"] for _, headers, _ in receiver.requests}) > 1
        assert len({body for _, _, body in receiver.requests}) == 1

        receiver.status = 500
        create(api)
        attempts(api, route, 3)
        skip(3 * 86400)
        attempts(api, route, 4)
        eventually(lambda: count(server, "webhook_deliveries") == 0)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_every_event_of_200_lives_arrives_through_a_crash_and_an_outage(receiver):
    with serving(ThisMachine(), "container") as server:

        def crash():
            server.stop("KILL")
            server.start()

        check_lives_through_faults(server, receiver, 200, crash)
