"""HTTP/2 on the server's port, and gRPC through it into a sandbox."""

import concurrent.futures
import contextlib
import hashlib
import os
import socket
from pathlib import Path

import grpc
import httpx
import pytest
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.frame_buffer import FrameBuffer
from hyperframe.frame import GoAwayFrame

from core.storage.data_dir import DataDir
from space import floods
from tests.harness import grpc_service, http2_service
from tests.harness.servers import eventually

HEADERS, CONTINUATION, END_HEADERS = 1, 9, 4


@pytest.fixture(scope="module")
def sandbox(container, outside):
    with container.create() as created:
        grpc_service.start(created, outside)
        yield created


@pytest.fixture
def channel(container, sandbox):
    with grpc_service.channel(container.url, sandbox) as opened:
        yield opened


def client_like(plain):
    return httpx.Client(base_url=plain.base_url, headers=plain.headers, http1=False, http2=True)


def code_of(channel, **options):
    with pytest.raises(grpc.RpcError) as failure:
        list(channel.stream_stream("/t.T/Echo")(iter([b"x"]), timeout=60, **options))
    return failure.value.code()


def test_grpc_streams_both_ways_with_trailers(channel):
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        list(threads.map(grpc_service.check, [channel] * 8))


def test_grpc_over_tls_at_the_sandboxs_own_name(container, sandbox):
    trusted = grpc.ssl_channel_credentials(
        DataDir(Path(container.data_dir)).client_ca_bundle.read_bytes()
    )
    options = [("grpc.enable_http_proxy", 0), ("grpc.dns_resolver", "native")]
    with grpc.secure_channel(sandbox.get_host(grpc_service.PORT), trusted, options) as channel:
        grpc_service.check(channel)


def test_a_reader_that_rests_costs_no_memory_and_its_cancel_arrives(container, sandbox, channel):
    before = container.memory_mb()
    call = channel.unary_stream("/t.T/Flood")(b"", timeout=60)
    next(call)
    grpc_service.check(channel)
    sandbox.commands.run("sleep 2")
    assert container.memory_mb() - before < 32
    call.cancel()
    eventually(lambda: sandbox.files.exists("cancelled"))


def test_refusals_reach_a_grpc_client_as_its_own_codes(container, sandbox, create):
    sandbox.commands.run("python -m http.server 8000", background=True, timeout=0)
    sandbox.commands.run("curl --retry 99 --retry-connrefused --retry-delay 1 localhost:8000")
    private = create(container, network={"allow_public_traffic": False})
    token = {"metadata": [("e2b-traffic-access-token", private.traffic_access_token)]}
    for target, port, options, code in (
        (sandbox, 9, {}, grpc.StatusCode.UNAVAILABLE),
        (sandbox, 8000, {}, grpc.StatusCode.UNAVAILABLE),
        (private, 9, {}, grpc.StatusCode.PERMISSION_DENIED),
        (private, 9, token, grpc.StatusCode.UNAVAILABLE),
    ):
        with grpc_service.channel(container.url, target, port) as channel:
            assert code_of(channel, **options) == code


def test_the_apis_answer_in_http2(container, sandbox):
    content = os.urandom(9 * 2**20)
    with client_like(container.api) as api, client_like(container.envd(sandbox)) as envd:
        reply = api.get(f"/sandboxes/{sandbox.sandbox_id}")
        assert (reply.http_version, reply.json()["sandboxID"]) == ("HTTP/2", sandbox.sandbox_id)
        assert api.get("/v2/sandboxes", headers={"X-API-Key": "wrong"}).status_code == 401
        octets = {"Content-Type": "application/octet-stream"}
        envd.post("/files?path=big", content=iter([content]), headers=octets).raise_for_status()
        received = envd.get("/files?path=big").content
    assert hashlib.sha256(received).digest() == hashlib.sha256(content).digest()


def test_a_service_that_knows_only_http2(container, sandbox):
    http2_service.check(container.url, sandbox)


def test_a_service_that_lacks_http2_is_asked_once_and_then_spoken_to_in_http1(container, sandbox):
    sandbox.commands.run("python -m http.server 8001 2> asked", background=True, timeout=0)
    sandbox.commands.run("curl --retry 99 --retry-connrefused --retry-delay 1 localhost:8001")
    headers = {"Host": sandbox.get_host(8001)}
    with httpx.Client(headers=headers, http1=False, http2=True) as client:
        assert [client.get(container.url).status_code for _ in range(3)] == [200] * 3
    assert sandbox.files.read("asked").count('"PRI * HTTP/2.0"') == 1


def frame(kind, stream_id=0, payload=b"", flags=0):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream_id.to_bytes(4) + payload


def opening(number, flags=END_HEADERS):
    """A request that is not answered until its body has ended."""
    return frame(HEADERS, number, b"\x83\x84\x86\x01\x01a", flags)


STREAM_IDS = range(1, 20_000, 2)
FLOODS = {
    "resets": b"".join(opening(each) + frame(3, each, bytes(4)) for each in STREAM_IDS),
    "pings": frame(6, payload=bytes(8)) * 10_000,
    "settings": frame(4) * 10_000,
    "priorities": frame(2, 1, bytes(5)) * 10_000,
    "windows": frame(8, payload=(1).to_bytes(4)) * 10_000,
    "empty data": opening(1) + frame(0, 1) * 10_000,
    "unknown frames": frame(99) * 10_000,
    "long headers": opening(1, flags=0) + frame(CONTINUATION, 1, bytes(16_000)) * 10,
    "a long frame": frame(0, 1, bytes(20_000)),
}
VIOLATIONS = {
    "streams": b"".join(map(opening, STREAM_IDS)),
    "empty headers": opening(1, flags=0) + frame(CONTINUATION, 1) * 10_000,
    "a bomb of headers": frame(
        HEADERS, 1, b"\x40\1a\x7f\xa1\x1e" + bytes(4000) + b"\xbe" * 9999, 4
    ),
}


@pytest.mark.parametrize("name", [*FLOODS, *VIOLATIONS])
def test_a_flood_of_frames_ends_its_connection(container, name):
    (connection := H2Connection()).initiate_connection()
    before, answer = container.memory_mb(), b""
    with (
        socket.create_connection(("127.0.0.1", container.port), timeout=30) as rude,
        contextlib.suppress(ConnectionError),
    ):
        with contextlib.suppress(ConnectionError):
            rude.sendall(connection.data_to_send() + (FLOODS | VIOLATIONS)[name])
        while more := rude.recv(2**16):
            answer += more
    frames = FrameBuffer()
    frames.max_frame_size = 2**14
    frames.add_data(answer)
    codes = [each.error_code for each in frames if isinstance(each, GoAwayFrame)]
    assert codes[0] == ErrorCodes.ENHANCE_YOUR_CALM if name in FLOODS else codes[0]
    assert container.memory_mb() - before < 32
    assert "Traceback" not in container.log()


@pytest.mark.slow
def test_a_busy_connection_is_no_flood(container):
    with client_like(container.api) as api:
        streams = [api.get("/health").extensions["stream_id"] for _ in range(floods.BURST + 500)]
    assert streams == sorted(set(streams))  # They were all on one connection.
