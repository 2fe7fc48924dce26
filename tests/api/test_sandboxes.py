"""States, clones and events."""

import datetime
import itertools
import time
import uuid

import pytest
from e2b import Sandbox

from tests.harness import native
from tests.harness.marks import slow_on_firecracker
from tests.harness.native import Box, ok, refusal


def test_a_sandbox_of_either_api_works_through_the_other(container, api, box, create):
    theirs = create(container, metadata={"made": "by the SDK"})
    theirs.files.write("note", "from the SDK")
    as_ours = Box(api, theirs.sandbox_id)
    assert ok(as_ours("GET"))["metadata"] == {"made": "by the SDK"}
    assert as_ours.run("cat note") == "from the SDK"
    ok(as_ours("POST /pause"))
    assert theirs.get_info().state == "paused"

    ok(box("PUT /files/content", params={"path": "note"}, content=b"from curl"))
    ok(box("POST /suspend"))
    assert container.connect(box.sandbox_id).commands.run("cat note").stdout == "from curl"
    assert Sandbox.kill(box.sandbox_id, **container.options)
    assert refusal(box("GET")) == (404, "not_found")


def test_the_four_states_and_their_events(api):
    with native.stream(api, "GET", "/v1/events") as events:
        assert (first := next(events))["type"] == "listening"
        with native.box(api) as box:
            box.run("echo kept > note")
            for action in (
                "pause",
                "pause",
                "wake",
                "wake",
                "pause",
                "suspend",
                "suspend",
                "pause",
            ):
                last = ok(box(f"POST /{action}"))
            assert (last["state"], last["has_memory"], last["ends_at"]) == (
                "suspended",
                False,
                None,
            )
            assert refusal(box("POST /commands", json={"command": "true"})) == (409, "not_running")
            assert refusal(box("PUT /timeout", json={"timeout": 60})) == (409, "wrong_state")
            assert "Wake it" in box("POST /fork").json()["message"]
            assert ok(box("POST /wake"))["state"] == "running"
            assert box.run("cat note") == "kept\n"
        own = list(itertools.islice((e for e in events if e["sandbox_id"] == box.sandbox_id), 7))

    states = [None, "running", "paused", "running", "paused", "suspended", "running", "deleted"]
    assert [(e["previous"], e["state"]) for e in own] == list(itertools.pairwise(states))
    assert own[0]["number"] > first["number"]
    with native.stream(api, "GET", "/v1/events", after=own[-1]["number"] - 1) as again:
        assert list(itertools.islice(again, 2))[1] == own[-1]


def test_a_reader_of_events_is_told_what_is_no_longer_kept(container):
    client = native.team(container, "forgetful")
    for _ in range(2):
        with native.box(client):
            pass
    with native.stream(client, "GET", "/v1/events") as events:
        assert next(events)["number"] == 4
    team = "(SELECT id FROM teams WHERE name = 'forgetful')"
    container.edit_records(f"DELETE FROM sandbox_events WHERE number < 4 AND team_id = {team}")
    with native.stream(client, "GET", "/v1/events", after=1) as events:
        _, missed, last = itertools.islice(events, 3)
    assert missed == {"type": "missed", "count": 2, "number": 3}
    assert (last["number"], last["state"]) == (4, "deleted")


def test_a_containers_memory_is_not_dropped_against_the_request(box):
    assert refusal(box("POST /suspend", json={"memory": True})) == (400, "invalid_request")
    assert ok(box("GET"))["state"] == "running"


@slow_on_firecracker
def test_a_rollback_keeps_the_id_the_tokens_and_the_newer_policy(server):
    with native.box(server.api) as box:
        box.run("echo before > note; setsid sleep 9999 > /dev/null 2>&1 &")
        box.run("until pgrep -x sleep; do :; done")
        snapshot = ok(box("POST /snapshots"))["name"]
        sdk = server.connect(box.sandbox_id)
        with box.start("echo after > note; touch extra; pkill -x sleep") as events:
            started, *_, end = events
        assert end["status"] == 0
        before = ok(box("PUT /network", json={"internet": False}))

        assert ok(box("POST /rollback", json={"snapshot": snapshot})) == before
        assert sdk.commands.run("cat note; ls").stdout == "before\nnote\n"
        assert refusal(box(f"GET /commands/{started['id']}/output")) == (404, "not_found")
        is_microvm = server.runtime == "firecracker"
        assert box.run("pgrep -cx sleep || true") == f"{int(is_microvm)}\n"

        box.run("echo later > note")
        assert ok(box("POST /suspend"))["has_memory"] == is_microvm
        assert ok(box("POST /rollback", json={"snapshot": snapshot}))["state"] == "suspended"
        ok(server.api.delete(f"/v1/templates/{snapshot}"))
        ok(box("POST /wake"))
        assert box.run("cat note; pgrep -cx sleep || true") == f"before\n{int(is_microvm)}\n"


def test_a_rollback_that_is_refused_changes_nothing(api, box):
    with native.box(api) as other:
        taken = ok(other("POST /snapshots", json={"name": f"s{uuid.uuid4().hex}"}))
        snapshot = taken["name"]
        listed = ok(api.get("/v1/snapshots", params={"sandbox": other.sandbox_id}))
        assert listed == {"items": [taken], "next": None}
        assert (taken["sandbox_id"], taken["has_memory"]) == (other.sandbox_id, False)
    box.run("echo mine > note")
    for name, status in ((snapshot, 400), ("base", 400), ("no-such-snapshot", 404)):
        assert box("POST /rollback", json={"snapshot": name}).status_code == status
    assert box.run("cat note") == "mine\n"
    ok(api.delete(f"/v1/templates/{snapshot}"))


def test_forks_are_listed_in_pages(api):
    label = uuid.uuid4().hex
    with native.box(api, metadata={"label": f"{label}=x"}) as box:
        box.run("echo shared > note")
        forks = ok(box("POST /fork", json={"count": 2}))
        assert forks["errors"] == []
        copies = [Box(api, fork["id"]) for fork in forks["sandboxes"]]
        assert [ok(copy("GET")) for copy in copies] == forks["sandboxes"]
        assert [copy.run("cat note") for copy in copies] == ["shared\n"] * 2
        ok(box("POST /pause"))

        query = {"metadata": f"label={label}=x", "limit": 2}
        first = ok(api.get("/v1/sandboxes", params=query))
        second = ok(api.get("/v1/sandboxes", params=query | {"cursor": first["next"]}))
        assert {each["id"] for each in first["items"]} == {copy.sandbox_id for copy in copies}
        assert ([each["id"] for each in second["items"]], second["next"]) == (
            [box.sandbox_id],
            None,
        )
        assert ok(api.get("/v1/sandboxes", params=query | {"state": "paused"})) == second
        for copy in copies:
            ok(copy("DELETE"))


@pytest.mark.parametrize("own", [120, 7200])
def test_a_wake_and_a_fork_get_the_sandboxs_own_timeout_unless_they_name_one(api, own):
    def started(box, action, seconds, **body):
        before = time.time()
        answer = ok(box(f"POST /{action}", json=body))
        (sandbox,) = answer.get("sandboxes", [answer])
        counted_from = datetime.datetime.fromisoformat(sandbox["ends_at"]).timestamp() - seconds
        assert before - 1 <= counted_from <= time.time()
        return sandbox

    with native.box(api, timeout=own) as box:
        for seconds, body in ((600, {"timeout": 600}), (own, {})):
            assert ok(box("POST /pause"))["timeout"] == own
            started(box, "wake", seconds, **body)
            fork = started(box, "fork", seconds, **body)
            ok(api.delete(f"/v1/sandboxes/{fork['id']}"))
            assert fork["timeout"] == seconds


def test_an_own_timeout_over_the_servers_limit_is_shortened(container, box):
    ok(box("POST /pause"))
    longer = "lifecycle = json_set(lifecycle, '$.timeout', 999999)"
    container.edit_records(f"UPDATE sandboxes SET {longer} WHERE id = '{box.sandbox_id}'")
    assert ok(box("POST /wake"))["timeout"] == 24 * 3600


def test_an_idempotency_key_makes_one_sandbox(api):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    first, second = (ok(api.post("/v1/sandboxes", headers=headers))["id"] for _ in range(2))
    assert first == second
    ok(api.delete(f"/v1/sandboxes/{first}"))


def test_an_idempotency_key_makes_one_set_of_forks(api, box):
    def fork(count):
        return box("POST /fork", json={"count": count}, headers={"Idempotency-Key": box.sandbox_id})

    first, second = ([each["id"] for each in ok(fork(2))["sandboxes"]] for _ in range(2))
    assert first == second
    assert len(set(first)) == 2
    assert refusal(fork(1)) == (409, "wrong_state")
    for each in first:
        ok(api.delete(f"/v1/sandboxes/{each}"))


def test_traffic_wakes_one_that_asked_for_that(api):
    with native.box(api, wake_on_traffic=True) as box:
        ok(box("POST /pause"))
        assert box.run("echo awake") == "awake\n"


def test_the_log_outlasts_its_sandbox_and_is_read_from_either_end(box):
    box.run("true")
    ok(box("DELETE"))
    lines = ok(box("GET /logs"))["items"]
    assert lines[0]["message"].startswith("Started from base.")
    assert ok(box("GET /logs", params={"cursor": lines[0]["id"]}))["items"] == lines[1:]
    newest = ok(box("GET /logs", params={"order": "newest", "limit": 1}))
    assert [line["message"] for line in newest["items"]] == ["Killed."]
    older = ok(box("GET /logs", params={"order": "newest", "cursor": newest["next"]}))
    assert older["items"] == lines[-2::-1]


@pytest.mark.parametrize(
    ("request_line", "body", "status", "words"),
    [
        ("POST /v1/sandboxes", b'{"timout": 5}', 400, "timout"),
        ("POST /v1/sandboxes", b'{"network": {"alow": []}}', 400, "alow"),
        ("POST /v1/sandboxes", b'{"network": {"allow": ["example.com"]}}', 400, "deny"),
        ("POST /v1/sandboxes", b'{"template": "nothing"}', 404, "nothing"),
        ("POST /v1/sandboxes", b"[" * 100_000, 400, "invalid"),
        ("POST /v1/sandboxes", b" " * (2**20 + 1), 413, "limit"),
        ("GET /v1/sandboxes?state=asleep", b"", 400, "asleep"),
        ("GET /v1/sandboxes?limt=1", b"", 400, "limt"),
        ("GET /v1/sandboxes?limit=1&limit=2", b"", 400, "twice"),
        ("GET /v1/sandboxes?metadata=a=1&metadata=a=2", b"", 400, "once"),
        ("DELETE /v1/secrets/a", b'{"sandbox": "mine"}', 400, "sandbox"),
        ("GET /v1/sandboxes?cursor=x", b"", 400, "cursor"),
        ("GET /v1/sandboxes/%00", b"", 400, "NUL"),
        ("PATCH /v1/sandboxes", b"", 405, "POST, GET"),
        ("GET /v1/boxes", b"", 404, "openapi.json"),
    ],
    ids=range(15),
)
def test_bad_input_is_named(api, request_line, body, status, words):
    response = api.request(*request_line.split(), content=body)
    assert refusal(response)[0] == status
    assert words in response.json()["message"]
    assert response.json()["retry"] is False


def test_a_search_by_words_and_its_counts(container):
    api = native.team(container, "searchers")

    def found(search):
        return [
            each["id"] for each in ok(api.get("/v1/sandboxes", params={"search": search}))["items"]
        ]

    with native.box(api, metadata={"job": "Nightly"}) as one, native.box(api) as other:
        ok(other("POST /pause"))
        assert found("JOB=night base") == found(one.sandbox_id[3:]) == [one.sandbox_id]
        assert found("paus") == [other.sandbox_id]
        assert found("nightly paused") == found("%") == found("j_b") == []
        page = ok(api.get("/v1/sandboxes", params={"limit": 1, "count": True}))
        assert (len(page["items"]), page["counts"]) == (1, {"running": 1, "paused": 1})
    assert refusal(api.get("/v1/sandboxes?search=" + "a+" * 11)) == (400, "invalid_request")
