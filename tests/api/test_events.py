"""Past events and webhooks in the native API. `tests/system/test_webhooks.py` tests deliveries."""

import httpx
import pytest

from tests.harness import native
from tests.harness.native import ok, refusal
from tests.harness.receiver import SECRET, Receiver
from tests.harness.servers import eventually


@pytest.fixture(scope="module")
def team(container):
    return native.team(container, "historian")


def test_the_history_is_paged_by_a_cursor_that_new_events_do_not_move(team):
    with native.box(team, metadata={"a": "b"}) as box:
        ok(box("PUT /timeout", json={"timeout": 600}))
        ok(box("POST /pause"))
        own = {"sandbox": box.sandbox_id}
        first = ok(team.get("/v1/history", params=own | {"limit": 2}))
    rest = ok(team.get("/v1/history", params=own | {"cursor": first["next"]}))
    paused, updated, created = first["items"] + rest["items"]
    assert [each["type"] for each in (paused, updated, created)] == ["paused", "updated", "created"]
    assert paused["ran_seconds"] > 0
    assert updated["ends_at"] > updated["time"]
    assert (created["metadata"], rest["next"]) == ({"a": "b"}, None)
    (killed,) = ok(team.get("/v1/history", params=own | {"type": "killed"}))["items"]
    assert killed["kill_reason"] == "request"
    for bad in ({"cursor": "1.x"}, {"cursor": f"1.{'9' * 30}"}, {"type": "born"}, {"limit": 101}):
        assert refusal(team.get("/v1/history", params=bad)) == (400, "invalid_request")


def test_a_webhook_from_its_making_to_its_deletion(container, internet, team, api):
    with Receiver(internet) as receiver:
        body = {"name": "hook", "url": receiver.url, "secret": "wrong", "events": ["created"]}
        made = ok(team.post("/v1/webhooks", json=body))
        path = f"/v1/webhooks/{made['id']}"

        def deliveries(**params):
            return ok(team.get(f"{path}/deliveries", params=params))["items"]

        with native.box(team) as box:
            (refused,) = eventually(deliveries)
            assert refused["event"]["sandbox_id"] == box.sandbox_id
            assert refused["attempts"][0].items() >= {"failure": "status", "status": 401}.items()
            changed = ok(team.patch(path, json={"secret": SECRET, "events": ["killed"]}))
        assert changed == made | {"events": ["killed"]} == ok(team.get(path))
        eventually(lambda: len(deliveries()) == 2)
        assert deliveries()[0]["attempts"][0]["failure"] is None
        assert [each["event"]["type"] for each in deliveries(failed=True)] == ["created"]

    key = container.space("keys", "create", "--team", "historian", "--read-only")
    for each in (path, "/v1/webhooks", f"{path}/deliveries"):
        shown = httpx.get(container.url + each, headers={"X-API-Key": key}).text
        assert ("a.test" in shown, "to=me" in shown, SECRET in shown) == (True, False, False)
    assert refusal(api.get(path)) == (404, "not_found")
    assert refusal(team.patch(path, json={"events": []})) == (400, "invalid_request")
    ok(team.delete(path))
    assert ok(team.get("/v1/webhooks"))["items"] == []
