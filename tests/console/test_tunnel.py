"""The WebSocket that carries the console's streams."""

import contextlib
import json
import re

import pytest
from websockets.exceptions import ConnectionClosed, ConnectionClosedError
from websockets.sync.client import connect

from core.console import tunnel
from tests.harness import native
from tests.harness.hosts import ThisMachine
from tests.harness.ledger import NO_POOLS
from tests.harness.native import ok
from tests.harness.servers import serving


def opened(server):
    return connect(server.url.replace("http", "ws") + tunnel.PATH, proxy=None, max_queue=None)


@contextlib.contextmanager
def asking(server, line, key=None, **body):
    """Gives the status, and the socket on which the body comes."""
    method, target = line.split()
    headers = {"X-API-Key": key or server.env["E2B_API_KEY"]}
    asked = {"method": method, "target": target, "headers": headers}
    with opened(server) as socket:
        socket.send(json.dumps(asked | {"body": json.dumps(body) if body else ""}))
        yield json.loads(socket.recv(60))["status"], socket


def test_a_request_needs_its_own_key(container):
    with asking(container, "GET /v1/me") as (status, socket):
        assert (status, json.loads(b"".join(socket))) == (200, ok(container.api.get("/v1/me")))
    with asking(container, "GET /v1/events", "e2b_wrong") as (status, socket):
        assert (status, json.loads(b"".join(socket))["code"]) == (401, "unauthorized")


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("not JSON", 1008),
        ('{"method": "GET", "target": "/health"}', 1008),
        ('{"method": "GET", "target": "/v1/me", "headers": {"E2b-Sandbox-Id": "i"}}', 1008),
        ('{"method": "GET", "target": "/v1/me", "headers": {"X-API-Key": "a\\r\\nb"}}', 1008),
        pytest.param(" " * (tunnel.MAX_REQUEST + 1), 1009, id="too long"),
    ],
)
def test_anything_but_a_request_of_the_native_api_is_refused(container, message, code):
    with opened(container) as socket:
        socket.send(message)
        with pytest.raises(ConnectionClosedError) as closed:
            socket.recv(60)
    assert closed.value.rcvd.code == code


def test_frames_that_do_no_work_end_it(container):
    with asking(container, "GET /v1/events") as (_, socket):
        with contextlib.suppress(ConnectionClosed):
            for _ in range(1000):
                socket.send("")
        with pytest.raises(ConnectionClosedError):
            list(socket)
        assert socket.close_code in (1006, 1008)  # A reset may overtake the reason.


def test_output_waits_for_the_page_and_none_is_lost(container):
    with native.box(container.api) as box:
        line = f"POST /v1/sandboxes/{box.sandbox_id}/commands"
        with asking(container, line, command="yes @ | head -c 4000000") as (_, socket):
            pieces = [socket.recv(60)]
            while sum(map(len, pieces)) < tunnel.WINDOW / 2:
                pieces.append(socket.recv(60))
            with contextlib.suppress(TimeoutError):
                while True:
                    pieces.append(socket.recv(0.5))
            assert sum(map(len, pieces)) < 2 * tunnel.WINDOW
            for _ in pieces:
                socket.send("")
            for piece in socket:
                pieces.append(piece)
                with contextlib.suppress(ConnectionClosed):
                    socket.send("")
    assert b"".join(pieces).count(b"@") == 2_000_000


def test_a_revoked_key_ends_its_stream(container):
    operator = native.operator(container)
    key = ok(operator.post("/v1/keys", json={"team": "tunnellers"}))
    with asking(container, "GET /v1/events", key["key"]) as (_, socket):
        assert b"listening" in socket.recv(60)
        ok(operator.delete(f"/v1/keys/{key['id']}"))
        assert b'"unauthorized"' in b"".join(socket)


@pytest.mark.slow
@pytest.mark.parametrize("signal", ["TERM", "INT"])
def test_a_stop_with_streams_open_logs_no_trouble(internet, signal):
    with serving(ThisMachine(), "container", *NO_POOLS) as server, contextlib.ExitStack() as held:
        commands = f"/v1/sandboxes/{server.create().sandbox_id}/commands"
        shell = {"command": ["bash"], "terminal": {}}
        held.enter_context(opened(server))
        held.enter_context(asking(server, "GET /v1/events"))
        held.enter_context(asking(server, f"POST {commands}", **shell))
        held.enter_context(server.api.stream("GET", "/v1/events"))
        held.enter_context(server.api.stream("POST", commands, json=shell))
        before = len(server.log())
        server.stop(signal)
        assert not re.search(
            "(?i)traceback|error|exception|cancel", log := server.log()[before:]
        ), log
