"""A snapshot keeps its agent, so the host must go on speaking each released protocol.

The stored frames were recorded from the agent of that version.
"""

import asyncio
import contextlib
import json
import socket
from pathlib import Path

import pytest

from core.guest import connection
from core.guest.agent import calls, wire
from core.guest.client import PROTOCOLS, Guest
from core.guest.frames import FrameReader
from tests.harness.agent_calls import CALLS, KINDS, result_of

STORED = Path(__file__).parents[2] / "stored"
VARYING = {"seed", "nanoseconds"}
RECORDED = {
    version: json.loads((STORED / f"agent/protocol-{version}.json").read_text())
    for version in PROTOCOLS
}


def comparable(kind, payload):
    if kind != "CALL":
        return kind, payload
    return kind, {key: key in VARYING or value for key, value in json.loads(payload).items()}


@pytest.mark.parametrize(
    ("version", "name"), [(version, name) for version in RECORDED for name in RECORDED[version]]
)
async def test_the_host_says_and_understands_the_same(version, name):
    stored = RECORDED[version][name]
    heard = []

    async def replay(reader, writer):
        frames = FrameReader()
        with contextlib.closing(writer):
            for side, kind, payload in stored["frames"]:
                if side == "agent":
                    writer.write(wire.frame(wire.Kind(KINDS.index(kind) + 1), payload.encode()))
                    continue
                while (frame := frames.next()) is None:
                    frames.feed(await reader.read(65536))
                heard.append(comparable(KINDS[frame[0] - 1], frame[1].decode()))
            with contextlib.suppress(ConnectionError):
                await reader.read()  # An agent leaves it to the host to hang up.

    async with await asyncio.start_server(replay, "127.0.0.1", 0) as server:
        pool = connection.Pool(
            lambda: socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK),
            server.sockets[0].getsockname(),
        )
        with contextlib.closing(pool):
            assert await result_of(CALLS[name], Guest(pool)) == stored["result"]
    assert heard == [comparable(*frame) for side, *frame in stored["frames"] if side == "host"]


def test_every_operation_is_stored():
    table = calls.operations(calls.Identity(), calls.Processes(*[None] * 5), None)
    assert table.keys() - CALLS.keys() == {"tunnel"}  # It leaves the protocol: see core.network.
    assert RECORDED[wire.VERSION].keys() == CALLS.keys()
