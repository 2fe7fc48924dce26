"""Lifecycle events, webhooks and a team's metrics. The SDKs have no calls for these."""

import time
import uuid

import pytest

from conformance.waiting import PATIENCE, until
from conformance.wire import assert_error

KILLED = "sandbox.lifecycle.killed"


def events_of(api, sandbox, **params):
    response = api.get(f"/events/sandboxes/{sandbox.sandbox_id}", params=params)
    return response.json() if response.is_success else []


async def test_a_sandboxs_events_outlast_it(api, fresh, label):
    fresh.set_timeout(500)
    fresh.pause(request_timeout=PATIENCE)
    fresh.connect(request_timeout=PATIENCE)
    fresh.kill()
    await until(lambda: len(events_of(api, fresh)) == 5, "the sandbox's events")

    events = events_of(api, fresh, orderAsc=True)
    kinds = [each["type"].removeprefix("sandbox.lifecycle.") for each in events]
    assert kinds == ["created", "updated", "paused", "resumed", "killed"]
    for event in events:
        assert event["sandboxId"] == fresh.sandbox_id
        assert label.items() <= event["eventData"]["sandbox_metadata"].items()
    assert "set_timeout" in events[1]["eventData"]
    assert events[2]["eventData"]["execution"]["execution_time"] > 0
    assert events[4]["eventData"]["kill_reason"] == "request"

    assert events_of(api, fresh, offset=1, limit=2) == [events[3], events[2]]
    assert events_of(api, fresh, types=[KILLED, events[0]["type"]]) == [events[4], events[0]]
    assert events[4] in api.get("/events/sandboxes", params={"types": KILLED, "limit": 100}).json()


async def test_a_kill_at_the_deadline_gives_that_reason(api, fresh):
    fresh.set_timeout(0)
    await until(lambda: events_of(api, fresh, types=KILLED), "the event of its kill")
    assert events_of(api, fresh, types=KILLED)[0]["eventData"]["kill_reason"] == "timeout"


@pytest.mark.parametrize("query", ["limit=0", "limit=101", "offset=-1", "orderAsc=maybe"])
def test_a_bad_query_for_events(api, query):
    assert_error(api.get(f"/events/sandboxes?{query}"), 400)


def test_a_webhook_is_made_changed_and_deleted(api, request):
    """It is never enabled, so nothing is sent."""
    wanted = {"name": uuid.uuid4().hex, "url": "https://hook.invalid/a", "events": [KILLED]}
    wanted["enabled"] = False
    made = api.post("/events/webhooks", json=wanted | {"signatureSecret": "sesame"})
    assert made.status_code == 201
    route = f"/events/webhooks/{made.json()['id']}"
    request.addfinalizer(lambda: api.delete(route))
    assert wanted.items() <= made.json().items()
    assert "sesame" not in made.text

    changed = api.patch(route, json={"url": "https://hook.invalid/b"}).json()
    assert changed == made.json() | {"url": "https://hook.invalid/b"} == api.get(route).json()
    assert changed in api.get("/events/webhooks").json()
    assert api.get(f"{route}/deliveries").json() == {"data": [], "nextCursor": None}
    assert api.get(f"{route}/stats").json()["total"] == 0
    assert api.delete(route).status_code == 200
    assert_error(api.get(route), 404)


async def test_a_teams_metrics(api, fresh):
    await until(lambda: events_of(api, fresh), "the event of its create")
    route = f"/teams/{events_of(api, fresh)[0]['sandboxTeamId']}/metrics"
    lately = {"start": int(time.time()) - 1800}

    def shows_it():
        points = api.get(route, params=lately).raise_for_status().json()
        return any(each["concurrentSandboxes"] and each["sandboxStartRate"] for each in points)

    await until(shows_it, "the team's metrics")
    for metric in ("concurrent_sandboxes", "sandbox_start_rate"):
        assert api.get(f"{route}/max", params={"metric": metric, **lately}).json()["value"] > 0
    assert_error(api.get(route, params={"start": 2, "end": 1}), 400)
    assert_error(api.get(f"/teams/{uuid.UUID(int=0)}/metrics"), 403)


def test_envds_own_metrics(envd, sandbox):
    usage, info = envd.get("/metrics").raise_for_status().json(), sandbox.get_info()
    assert usage["cpu_count"] == info.cpu_count
    assert 0 < usage["mem_used"] < usage["mem_total"] <= info.memory_mb * 2**20
    assert 0 < usage["disk_used"] < usage["disk_total"]
    assert 0 <= usage["cpu_used_pct"] <= 100
    del envd.headers["X-Access-Token"]
    assert_error(envd.get("/metrics"), 401)
