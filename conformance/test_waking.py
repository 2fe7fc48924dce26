"""Auto-resume: traffic wakes a paused sandbox, and is then served."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from conformance import wire
from conformance.memory import count, start_counter
from conformance.waiting import LIFETIME, PATIENCE, is_paused, time_out, until
from conformance.wire import assert_error

WAKES = {"on_timeout": "pause", "auto_resume": True}
PORT = 8000


async def serve_home(sandbox, web):
    sandbox.files.write("page", "served")
    command = f"exec python3 -m http.server {PORT} > /dev/null 2>&1"
    sandbox.commands.run(command, background=True, timeout=0).disconnect()
    await until(lambda: web.get("/page").is_success, "the web server to listen")


def lifetime(sandbox):
    info = sandbox.get_info()
    return (info.end_at - info.started_at).total_seconds()


async def test_a_command_wakes_it_for_its_original_lifetime(create):
    sandbox = create(lifecycle=WAKES)
    assert WAKES.items() <= sandbox.get_info().lifecycle.items()
    start_counter(sandbox)
    await time_out(sandbox)
    assert count(sandbox) == 1
    assert not is_paused(sandbox)
    assert lifetime(sandbox) == pytest.approx(LIFETIME, abs=1)

    sandbox.pause(request_timeout=PATIENCE)
    assert count(sandbox) == 2


def test_a_short_lived_sandbox_wakes_for_five_minutes(create):
    sandbox = create(lifecycle=WAKES, timeout=200)
    sandbox.pause(request_timeout=PATIENCE)
    assert sandbox.files.exists("/etc/passwd", request_timeout=PATIENCE)
    assert lifetime(sandbox) == pytest.approx(300, abs=1)


async def test_only_the_right_token_wakes_it_by_a_port(create):
    sandbox = create(lifecycle=WAKES, network={"allow_public_traffic": False})
    with wire.port_client(sandbox, PORT) as web, wire.port_client(sandbox, PORT) as stranger:
        web.headers["E2B-Traffic-Access-Token"] = sandbox.traffic_access_token
        await serve_home(sandbox, web)
        sandbox.pause(request_timeout=PATIENCE)

        assert_error(stranger.get("/page"), 403)
        assert_error(stranger.get("/page", headers={"E2B-Traffic-Access-Token": "wrong"}), 403)
        assert is_paused(sandbox)
        assert web.get("/page").text == "served"
        assert not is_paused(sandbox)


def test_a_health_check_without_the_token_is_forbidden_to_wake_it(create):
    sandbox = create(lifecycle=WAKES)
    sandbox.pause(request_timeout=PATIENCE)
    with wire.envd_client(sandbox) as envd:
        del envd.headers["X-Access-Token"]
        assert_error(envd.get("/health"), 403)
    assert is_paused(sandbox)


@pytest.mark.extension
def test_a_wrong_envd_token_does_not_wake_it(create):
    sandbox = create(lifecycle=WAKES)
    sandbox.pause(request_timeout=PATIENCE)
    with wire.envd_client(sandbox) as envd:
        envd.headers["X-Access-Token"] = "wrong"
        assert_error(envd.get("/files", params={"path": "/etc/passwd"}), 401)
        assert envd.post("/process.Process/List", json={}).status_code == 401
        del envd.headers["X-Access-Token"]
        assert_error(envd.get("/files", params={"path": "/etc/passwd"}), 401)
    assert is_paused(sandbox)


@pytest.mark.extension
async def test_many_requests_share_one_wake(api, create):
    sandbox = create(lifecycle=WAKES)
    with wire.port_client(sandbox, PORT) as web, wire.envd_client(sandbox) as envd:
        await serve_home(sandbox, web)
        sandbox.pause(request_timeout=PATIENCE)
        requests = [(web, "/page"), (envd, "/files?path=page")] * 5
        with ThreadPoolExecutor(len(requests)) as pool:
            replies = [pool.submit(client.get, path) for client, path in requests]
    assert [reply.result().text for reply in replies] == ["served"] * len(requests)
    assert len(wire.log(api, sandbox, search="Resumed")) == 1


def test_nothing_wakes_it_after_a_filesystem_only_pause(create):
    sandbox = create(lifecycle=WAKES)
    sandbox.pause(mode="filesystem", request_timeout=PATIENCE)
    with wire.port_client(sandbox, PORT) as web, wire.envd_client(sandbox) as envd:
        assert_error(web.get("/"), 502)
        assert_error(envd.get("/files", params={"path": "/etc/passwd"}), 502)
    assert is_paused(sandbox)
