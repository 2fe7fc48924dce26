"""A guest's root user can replace the agent. Whatever it sends, the host raises its own error."""

import asyncio
import contextlib
import itertools
import json
import socket

import pytest
import uvloop
from hypothesis import given, settings
from hypothesis import strategies as st

from core.guest import connection
from core.guest.agent.wire import Kind, frame
from core.guest.client import Guest
from core.guest.model import Command, Watch
from core.model.errors import Exhausted, GuestUnreachable, SandboxGone, SpaceError, TooLarge
from tests.harness.strategies import json_values

ENTRY = {
    "path": "/a",
    "mode": 0,
    "size": 0,
    "owner": "",
    "group": "",
    "modified": 0,
    "metadata": {},
}
PLAUSIBLE = [7, [], ENTRY, [ENTRY], {"status": 0, "timed_out": False}, {"fault": "exists"}]


def json_frame(kind, value):
    return frame(kind, json.dumps(value).encode())


@contextlib.asynccontextmanager
async def agent_that_sends(replies, then_hangs_up=True):
    async def answer(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            await reader.read(1)
            for reply in replies:
                writer.write(reply)
                await writer.drain()
            if then_hangs_up:
                writer.write_eof()
            await reader.read()

    def open_socket():
        return socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        pool = connection.Pool(open_socket, server.sockets[0].getsockname())
        with contextlib.closing(pool):
            yield Guest(pool), pool


async def drain(stream):
    return [item async for item in stream]


async def read(guest):
    return await drain((await guest.read(None, "a"))[1])


CALLS = [
    read,
    lambda guest: guest.hello(),
    lambda guest: guest.stat(None, "a"),
    lambda guest: guest.send_input(1, b"x", terminal=False),
    lambda guest: drain(guest.start(Command(["true"]))),
    lambda guest: drain(guest.processes()),
    lambda guest: drain(guest.list_directory(None, "a", 1)),
    lambda guest: drain(guest.watch(Watch("a", None, False, False, False))),
]
garbage = st.one_of(
    st.binary(max_size=20),
    st.builds(frame, st.sampled_from(Kind), st.binary(max_size=20)),
    st.builds(json_frame, st.sampled_from(Kind), json_values | st.sampled_from(PLAUSIBLE)),
)


@settings(max_examples=600)
@given(st.sampled_from(CALLS), st.lists(garbage, max_size=4))
def test_garbage_gives_a_result_or_an_engine_error(call, replies):
    async def outcome():
        async with agent_that_sends(replies) as (guest, _), asyncio.timeout(20):
            return (await asyncio.gather(call(guest), return_exceptions=True))[0]

    result = uvloop.run(outcome())
    assert isinstance(result, SpaceError) or not isinstance(result, BaseException)


@pytest.mark.parametrize("payload", [b"[" * 100_000, b'"\xff"', b'{"a":' * 100_000])
async def test_json_that_breaks_parsers(payload):
    async with agent_that_sends([frame(Kind.DONE, payload)]) as (guest, _):
        with pytest.raises(GuestUnreachable, match="broke the protocol"):
            await guest.stat(None, "a")


@pytest.mark.parametrize("content", [b"short", b"far too long"])
async def test_a_file_must_be_as_long_as_announced(content):
    replies = [json_frame(Kind.EVENT, 8), frame(Kind.DATA, content), json_frame(Kind.DONE, None)]
    async with agent_that_sends(replies) as (guest, _):
        with pytest.raises(GuestUnreachable, match="differs from what was announced"):
            await read(guest)


async def test_an_endless_listing_is_cut_off():
    batch = json_frame(Kind.EVENT, [{**ENTRY, "owner": "x" * 1_000_000}])
    async with agent_that_sends(itertools.repeat(batch, 300)) as (guest, _):
        with pytest.raises(TooLarge):
            await drain(guest.list_directory(None, "a", 1))


async def test_silence_ends_in_an_error():
    async with agent_that_sends([], then_hangs_up=False) as (_, pool), pool.call("hello") as call:
        with pytest.raises(GuestUnreachable, match="stopped answering"):
            await call.receive(timeout=0.01)


async def test_open_calls_are_bounded_and_end_with_the_sandbox():
    async with (
        agent_that_sends([], then_hangs_up=False) as (guest, pool),
        contextlib.AsyncExitStack() as calls,
    ):
        for _ in range(connection.MAX_CALLS):
            call = await calls.enter_async_context(pool.call("hello"))
        with pytest.raises(Exhausted):
            await guest.hello()
        pool.close()
        with pytest.raises(SandboxGone):
            await call.receive(timeout=None)
