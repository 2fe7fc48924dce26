"""Reaching a web server in a sandbox from outside."""

import base64
import os
import random

import pytest

from conformance import services, wire
from conformance.awaitable import settled
from conformance.waiting import PATIENCE, until
from conformance.wire import assert_error

TOKEN = "E2B-Traffic-Access-Token"
CLOSED_PORT = 9
DATA = random.Random(2).randbytes(1 << 20)


@pytest.fixture(scope="module")
def port(shared):
    with services.serving(shared, "echo") as port:
        yield port


@pytest.fixture
def web(sandbox, port):
    with wire.port_client(sandbox, port) as client:
        yield client


@pytest.fixture(scope="module")
def private(ours, port):
    """Another sandbox that listens on the same port, behind a token and a masked host name."""
    network = {"allow_public_traffic": False, "mask_request_host": "inner.test:${PORT}"}
    sandbox = ours.create(network=network)
    services.start(sandbox, "echo", port=port)
    return sandbox


@pytest.fixture
def private_web(private, port):
    with wire.port_client(private, port) as client:
        client.headers[TOKEN] = private.traffic_access_token
        yield client


async def test_the_name_from_get_host_leads_to_the_port(box, web, port):
    host = await settled(box.get_host(port))
    assert host == f"{port}-{box.sandbox_id}.{box.sandbox_domain}"
    del web.headers["E2b-Sandbox-Id"], web.headers["E2b-Sandbox-Port"]
    seen = web.get("/", headers={"Host": host}).json()
    assert (seen["sandbox"], seen["headers"]["host"]) == (box.sandbox_id, host)


def test_the_method_the_target_and_the_headers_arrive_unchanged(web):
    target, headers = "/a%2Fb/%E2%82%AC?x=1&x=%26+2", {"authorization": "Bearer app", "x-a": "b, c"}
    for method in ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
        seen = web.request(method, target, headers=headers).json()
        assert (seen["method"], seen["target"]) == (method, target)
        assert headers.items() <= seen["headers"].items()


@pytest.mark.parametrize("status", [201, 302, 404, 500, 502])
def test_the_status_the_headers_and_the_body_come_back_unchanged(web, status):
    reply = web.get(f"/status/{status}")
    assert (reply.status_code, reply.text) == (status, "its own words")
    assert reply.headers["Location"] == "/elsewhere"
    assert reply.headers.get_list("Set-Cookie") == ["a=1", "b=2"]


@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
def test_a_large_body_goes_both_ways(web, chunked):
    chunks = (DATA[at : at + 70_001] for at in range(0, len(DATA), 70_001))
    assert web.post("/mirror", content=chunks if chunked else DATA).content == DATA


def test_a_response_is_passed_on_as_it_is_written(web):
    with web.stream("GET", "/slow") as reply:
        lines = reply.iter_lines()
        assert next(lines) == "first"
        web.get("/release").raise_for_status()
        assert list(lines) == ["last"]


def test_a_websocket_carries_messages_both_ways(web):
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
    }
    with web.stream("GET", "/socket", headers=headers) as reply:
        assert (reply.status_code, reply.headers["Upgrade"]) == (101, "websocket")
        socket, answer = reply.extensions["network_stream"], b""
        socket.write(b"\x81\x85\0\0\0\0hello")  # A text frame, whose mask changes nothing.
        while len(answer) < 7 and (more := socket.read(7, timeout=PATIENCE)):
            answer += more
    assert answer == b"\x81\x05HELLO"


def test_the_servers_own_paths_belong_to_the_app_here(web):
    for path in ("/health", "/files?path=x&signature=y", "/sandboxes", "/process.Process/List"):
        assert web.get(path).json()["target"] == path


async def test_a_service_on_loopback_alone_is_reached(sandbox):
    with (
        services.serving(sandbox, "echo", "127.0.0.1") as port,
        wire.port_client(sandbox, port) as web,
    ):
        await until(lambda: web.get("/").is_success, "the port to be forwarded")
        assert web.get("/").json()["sandbox"] == sandbox.sandbox_id


def test_a_closed_port_is_502(sandbox):
    with wire.port_client(sandbox, CLOSED_PORT) as web:
        reply = web.get("/")
    assert_error(reply, 502)
    assert "port is not open" in reply.json()["message"]
    assert (reply.json()["sandboxId"], reply.json()["port"]) == (sandbox.sandbox_id, CLOSED_PORT)


def test_a_killed_sandboxs_port_is_502(fresh, port):
    services.start(fresh, "echo", port=port)
    with wire.port_client(fresh, port) as web:
        web.get("/").raise_for_status()
        fresh.kill()
        reply = web.get("/")
    assert_error(reply, 502)
    assert reply.json()["message"] == "The sandbox was not found"


def test_two_sandboxes_use_the_same_port(sandbox, web, private, private_web):
    for _ in range(2):
        assert web.get("/").json()["sandbox"] == sandbox.sandbox_id
        assert private_web.get("/").json()["sandbox"] == private.sandbox_id


async def test_a_private_port_opens_to_its_token_alone(sdk, private, port):
    token = (await sdk.connect(private.sandbox_id)).traffic_access_token
    with wire.port_client(private, port) as web:
        assert_error(web.get("/"), 403)
        assert_error(web.get("/", headers={TOKEN: token[::-1]}), 403)
        assert web.get("/", headers={TOKEN: token}).status_code == 200


def test_a_missing_token_is_told_from_a_wrong_one(private, port):
    with wire.port_client(private, port) as web:
        missing, wrong = web.get("/"), web.get("/", headers={TOKEN: "wrong"})
    assert missing.headers["Content-Type"] == "application/json; charset=utf-8"
    assert missing.json()["message"].endswith("is missing")
    assert wrong.json()["message"].endswith("is invalid")


def test_a_browser_gets_a_page_and_its_scripts_get_json(sandbox):
    with wire.port_client(sandbox, CLOSED_PORT) as web:
        web.headers["User-Agent"] = "Mozilla/5.0"
        page, fetched = (web.get("/", headers={"Sec-Fetch-Mode": m}) for m in ("navigate", "cors"))
    assert (page.status_code, page.headers["Content-Type"]) == (502, "text/html; charset=utf-8")
    assert sandbox.sandbox_id in page.text
    assert str(CLOSED_PORT) in page.text
    assert_error(fetched, 502)


def test_a_mask_replaces_the_host_name(private_web, port):
    headers = private_web.get("/").json()["headers"]
    assert headers["host"] == f"inner.test:{port}"
    assert headers["x-forwarded-host"] == private_web.base_url.netloc.decode()


@pytest.mark.extension
def test_the_app_does_not_see_the_traffic_token(private, private_web):
    assert private.traffic_access_token not in private_web.get("/").raise_for_status().text
