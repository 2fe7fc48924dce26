"""A gRPC service for a sandbox, and the calls that show it works from outside."""

import queue

import grpc
import pytest

from tests.harness import debs

PORT = 50051
SERVICE = f"""
import concurrent.futures, grpc, os, sys

def echo(messages, context):
    context.send_initial_metadata([("first", "head")])
    yield from messages
    seen = " ".join(sorted(name for name, _ in context.invocation_metadata()))
    context.set_trailing_metadata([("seen", seen), ("last-bin", bytes([0, 255]))])

def fail(message, context):
    context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")

def wait(message, context):
    context.add_callback(lambda: open("cancelled", "w"))
    while context.is_active():
        yield bytes(100_000)

methods = dict(
    Echo=grpc.stream_stream_rpc_method_handler(echo),
    Fail=grpc.unary_unary_rpc_method_handler(fail),
    Flood=grpc.unary_stream_rpc_method_handler(wait),
)
server = grpc.server(concurrent.futures.ThreadPoolExecutor(32))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("t.T", methods)])
server.add_insecure_port("127.0.0.1:{PORT}")
server.start()
print("listening", flush=True)
server.wait_for_termination()
"""


def start(sandbox, outside):
    debs.install(sandbox, outside, "python3-grpcio")
    sandbox.files.write("grpc_service.py", SERVICE)
    service = sandbox.commands.run("/usr/bin/python3 grpc_service.py", background=True, timeout=0)
    assert "listening" in next(iter(service))[0]


def channel(address, sandbox, port=PORT):
    options = [("grpc.default_authority", sandbox.get_host(port)), ("grpc.enable_http_proxy", 0)]
    return grpc.insecure_channel(address.removeprefix("http://"), options)


def check(channel):
    outbox = queue.Queue()
    call = channel.stream_stream("/t.T/Echo")(iter(outbox.get, None), 60, [("mine", "1")])
    assert ("first", "head") in call.initial_metadata()
    for message in (b"one", b"", bytes(range(256)) * 12_000):  # The last is over every window.
        outbox.put(message)
        assert next(call) == message
    outbox.put(None)
    assert list(call) == []
    trailers = dict(call.trailing_metadata())
    assert "mine" in trailers["seen"].split()
    assert trailers["last-bin"] == b"\0\xff"

    with pytest.raises(grpc.RpcError) as failure:
        channel.unary_unary("/t.T/Fail")(b"", timeout=60)
    assert failure.value.code() == grpc.StatusCode.NOT_FOUND
    assert failure.value.details() == "no such thing"
