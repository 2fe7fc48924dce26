"""What happened to my sandbox?"""

import json

import pytest
from e2b import TimeoutException

from tests.harness import native
from tests.harness.native import ok
from tests.harness.servers import eventually

HOG = "python3 -c 'x = bytearray(400 * 2**20)'"


def test_a_sandbox_that_is_gone_says_why_and_what_went_wrong(container, api):
    network = {"internet": False, "allow": ["a.test"]}
    with native.box(api, memory_mb=256, network=network) as box:
        for command in ("true", "exit 3", "curl -s b.test; curl -s a.test", HOG):
            with box.start(command) as events:
                list(events)
        assert ok(box("GET /timeline"))["state"] == "running"
        ok(box("PUT /timeout", json={"timeout": 1}))
        eventually(lambda: box("GET").status_code == 404)
        eventually(lambda: ok(box("GET /timeline"))["peak_memory"])

    found = json.loads(container.space("sandboxes", "timeline", box.sandbox_id, "--json"))
    assert (found["state"], found["end_reason"]) == ("deleted", "It reached its deadline.")
    assert (found["peak_memory"], found["oom_kills"]) == (256 * 2**20, 1)
    told = [(i["type"], i.get("command") or i.get("host"), i.get("status")) for i in found["items"]]
    assert told == [
        ("notice", None, None),
        ("command_failed", "exit 3", 3),
        ("host_denied", "b.test", None),
        ("out_of_memory", None, None),
        ("command_failed", HOG, 137),
        ("ended", None, None),
    ]
    assert "It ran: exit 3" in container.space("sandboxes", "timeline", box.sandbox_id)


def test_a_live_sandbox_has_its_peak_so_far(box):
    box.run("python3 -c 'x = bytearray(100 * 2**20)'")
    found = ok(box("GET /timeline"))
    assert 100 * 2**20 < found["peak_memory"] < 200 * 2**20
    assert (found["end_reason"], found["oom_kills"]) == (None, 0)


def test_a_kill_for_memory_comes_before_the_failure_whoever_notices_it_first(api):
    """The server also samples each sandbox's usage, and a command may outlive that."""
    with native.box(api, memory_mb=256) as box:
        with box.start(f"{HOG}; sleep 900") as events:
            next(events)
            eventually(lambda: ok(box("GET /timeline"))["oom_kills"])
        with box.start(HOG) as events:
            list(events)
        types = [item["type"] for item in ok(box("GET /timeline"))["items"]]
    assert types == ["notice", "out_of_memory", "out_of_memory", "command_failed"]


def test_a_command_that_outlasts_the_sdks_timeout_has_failed(container, api, create):
    sandbox = create(container)
    sandbox.commands.run("sleep 901", background=True).disconnect()
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 900", timeout=2)

    def failures():
        items = ok(api.get(f"/v1/sandboxes/{sandbox.sandbox_id}/timeline"))["items"]
        return [item for item in items if item["type"] == "command_failed"]

    eventually(failures)
    (failure,) = failures()
    assert failure["command"] == "sleep 900"
    assert "timeout" in failure["message"]
