"""Deadlines and retention by a clock that skips, and the moments at which attachments act."""

import pytest

from tests.harness import skipping
from tests.harness.servers import eventually

HOUR = 3600


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("wired")


@pytest.fixture(scope="module")
def running(internet, home):
    with skipping.running(home) as server_and_skip:
        yield server_and_skip


@pytest.fixture
def wired(running):
    return running[0]


@pytest.fixture
def skip(running):
    return running[1]


def new(server, **body):
    return server.api.post("/v1/sandboxes", json=body).raise_for_status().json()["id"]


def state(server, sandbox_id):
    return server.api.get(f"/v1/sandboxes/{sandbox_id}").json().get("state")


def test_each_sandbox_ends_at_its_own_deadline(wired, skip):
    first, second, extended = (new(wired, timeout=hours * HOUR) for hours in (1, 2, 1))
    wired.api.put(f"/v1/sandboxes/{extended}/timeout", json={"timeout": 2 * HOUR})
    skip(HOUR)
    eventually(lambda: state(wired, first) is None)
    assert state(wired, second) == state(wired, extended) == "running"
    skip(HOUR)
    eventually(lambda: state(wired, second) is state(wired, extended) is None)


def test_retention_counts_from_the_pause(wired, skip):
    brief, long, for_ever = (
        new(wired, timeout=20 * HOUR, on_timeout="pause", retention=retention)
        for retention in (HOUR, 30 * 24 * HOUR, None)
    )
    skip(20 * HOUR)
    eventually(lambda: {state(wired, each) for each in (brief, long, for_ever)} == {"paused"})
    skip(HOUR)
    eventually(lambda: state(wired, brief) is None)
    assert state(wired, long) == "paused"
    skip(30 * 24 * HOUR)
    eventually(lambda: state(wired, long) is None)
    assert state(wired, for_ever) == "paused"


def test_an_attachment_is_called_at_each_moment_and_a_fork_inherits_it(wired, home):
    def calls(sandbox_id):
        lines = (line.split() for line in (home / "calls").read_text().splitlines())
        return [moment for about, moment in lines if about == sandbox_id]

    api, url = wired.api, f"/v1/sandboxes/{(source := new(wired))}"
    api.put(f"{url}/network", json={"internet": False}).raise_for_status()
    (fork,) = api.post(f"/sandboxes/{source}/fork", json={"timeout": 60}).json()
    api.post(f"{url}/suspend", json={}).raise_for_status()
    assert calls(source) == ["fetch", "attach", "update", "flush", "detach"]
    api.post(f"{url}/wake", json={}).raise_for_status()
    api.delete(url).raise_for_status()
    assert calls(source)[5:] == ["fetch", "attach", "detach"]

    fork_id = fork["sandbox"]["sandboxID"]
    assert api.get(f"/v1/sandboxes/{fork_id}").json()["network"]["internet"] is False
    wired.stop()
    wired.start()
    assert calls(fork_id) == ["fetch", "attach", "attach"]
