"""What the server's port makes of HTTP/1.1 that is malformed, or that asks it to hold too much."""

import contextlib
import json
import socket

import pytest

from space.protocol import MAX_HEAD, MAX_HEADERS, MAX_PIPELINED

HEALTH = b"GET /health HTTP/1.1\r\nHost: a\r\n"


def connect(server):
    return socket.create_connection((server.host.address, server.port), timeout=30)


def exchange(server, request):
    """Returns all that comes back until the server closes the connection."""
    received = b""
    with connect(server) as connection, contextlib.suppress(ConnectionResetError):
        with contextlib.suppress(ConnectionError):
            connection.sendall(request)
        while data := connection.recv(65536):
            received += data
    return received


def key_of(server):
    return b"X-API-Key: %b\r\n" % server.env["E2B_API_KEY"].encode()


@pytest.mark.parametrize(
    ("request_bytes", "words"),
    [
        (b"nonsense\r\n\r\n", "not well-formed"),
        (HEALTH + b"A: " + b"a" * MAX_HEAD, f"{MAX_HEAD} bytes"),
        (HEALTH + b"A: b\r\n" * MAX_HEADERS + b"\r\n", f"{MAX_HEADERS} headers"),
    ],
    ids=["nonsense", "a long header", "many headers"],
)
def test_a_bad_head_is_refused_in_json(container, request_bytes, words):
    head, _, body = exchange(container, request_bytes).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400 ")
    assert json.loads(body)["code"] == 400
    assert words in json.loads(body)["message"]


def test_a_trailer_cannot_go_on_for_ever(container):
    head = b"POST /sandboxes HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n"
    request = head + key_of(container) + b"\r\n2\r\n{}\r\n0\r\nA: " + b"a" * 2**20
    assert b"the trailers are over the limit" in exchange(container, request)


def test_a_trailer_is_not_taken_for_a_header(container):
    head = b"GET /sandboxes HTTP/1.1\r\nHost: a\r\nConnection: close\r\nTransfer-Encoding: chunked"
    request = head + b"\r\n\r\n0\r\n" + key_of(container) + b"\r\n"
    assert exchange(container, request).startswith(b"HTTP/1.1 401 ")


@pytest.mark.parametrize(("sent", "answered"), [(10, 10), (500, 1 + MAX_PIPELINED)])
def test_pipelined_requests_are_answered_up_to_a_limit(container, sent, answered):
    requests = (HEALTH + b"\r\n") * (sent - 1) + HEALTH + b"Connection: close\r\n\r\n"
    responses = exchange(container, requests).split(b"HTTP/1.1 ")[1:]
    assert [each[:2] for each in responses] == [b"20"] * answered
    assert b"connection: close" in responses[-1]
