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

from core.storage.data_dir import DataDir
from tests.harness import grpc_service
from tests.harness.servers import eventually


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


def resets(connection):
    for number in range(1, 20_000, 2):
        head = {":method": "GET", ":path": "/health", ":scheme": "http", ":authority": "a"}
        connection.send_headers(number, list(head.items()))
        connection.reset_stream(number)
    return connection.data_to_send()


def pings(connection):
    connection.ping(bytes(8))
    return (data := connection.data_to_send()) + data[-17:] * 100_000


def garbage(connection):
    return connection.data_to_send() + hashlib.shake_128(b"seed").digest(100_000)


@pytest.mark.parametrize("flood", [resets, pings, garbage])
def test_a_flood_of_frames_harms_nobody(container, flood):
    (connection := H2Connection()).initiate_connection()
    before = container.memory_mb()
    with socket.create_connection(("127.0.0.1", container.port), timeout=5) as rude:
        with contextlib.suppress(OSError):
            rude.sendall(flood(connection))
        assert container.api.get("/health").is_success
        assert container.memory_mb() - before < 32
    assert "Traceback" not in container.log()
