"""Malformed protobuf and compressed bombs get an error, and cost the server little."""

import gzip
import json
import struct

import pytest
from e2b.envd.process import process_pb as processes

MIB = 2**20
BINARY, STREAM = (
    {"Content-Type": "application/proto"},
    {"Content-Type": "application/connect+proto"},
)


@pytest.fixture(scope="module")
def envd(container):
    with container.create() as sandbox, container.envd(sandbox) as client:
        yield client


def refusal(envd, method, payload, *, is_packed=False):
    """The same message is refused in the same way as a unary call's and as a stream's."""
    if method == "Start":
        headers = STREAM | ({"Connect-Content-Encoding": "gzip"} if is_packed else {})
        framed = struct.pack(">BI", is_packed, len(payload)) + payload
        reply = envd.post("/process.Process/Start", content=framed, headers=headers)
        assert (reply.status_code, reply.content[0]) == (200, 2)
        error = json.loads(reply.content[5:])["error"]
    else:
        headers = BINARY | ({"Content-Encoding": "gzip"} if is_packed else {})
        reply = envd.post(f"/process.Process/{method}", content=payload, headers=headers)
        assert reply.status_code == 400
        error = reply.json()
    assert error["code"] == "invalid_argument"
    return error["message"]


@pytest.mark.parametrize("method", ["Start", "SendSignal"])
@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"\x0a",
        b"\x0a\xff\xff\xff\xff\x0f",
        b"\xff" * 20,
        b"\x2b" * 100_000,
        b"\x0a\x03\x12\x01\xff",
    ],
    ids=["empty", "cut short", "too long a field", "endless number", "deep groups", "not UTF-8"],
)
def test_malformed_protobuf(envd, method, payload):
    assert "invalid request body" in refusal(envd, method, payload)


@pytest.mark.parametrize(("count", "words"), [(100_001, "100000 items"), (3_000_000, "4 MiB")])
def test_a_message_of_very_many_small_parts(envd, count, words):
    config = processes.ProcessConfig(cmd="true", args=[""] * count)
    assert words in refusal(envd, "Start", processes.StartRequest(process=config).to_binary())


@pytest.mark.parametrize("method", ["Start", "SendInput"])
def test_a_bomb_is_unpacked_no_further_than_a_message_may_go(container, envd, method):
    bomb, before = gzip.compress(bytes(16 * MIB)) * 512, container.memory_mb("VmHWM")
    assert "limit of 32 MiB" in refusal(envd, method, bomb, is_packed=True)
    assert container.memory_mb("VmHWM") - before < 128


@pytest.mark.parametrize("method", ["Start", "SendInput"])
@pytest.mark.parametrize(
    ("payload", "words"),
    [(b"plain", "not valid gzip"), (gzip.compress(b"", mtime=0) * 100_000, "too many members")],
    ids=["not gzip", "empty members"],
)
def test_bad_gzip(envd, method, payload, words):
    assert words in refusal(envd, method, payload, is_packed=True)


def test_a_compressed_frame_that_no_header_announced(envd):
    reply = envd.post("/process.Process/Start", content=b"\1\0\0\0\1x", headers=STREAM)
    assert "Connect-Content-Encoding" in json.loads(reply.content[5:])["error"]["message"]
