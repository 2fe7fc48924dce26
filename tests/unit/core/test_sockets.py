"""Streams on sockets, under the event loop that the server uses."""

import asyncio
import contextlib
import socket

import pytest
import uvloop

from core.network.streams import SocketStream


@pytest.fixture
def pair():
    with contextlib.ExitStack() as owner, socket.create_server(("127.0.0.1", 0)) as listener:
        near = owner.enter_context(socket.create_connection(listener.getsockname()))
        yield SocketStream(near), SocketStream(owner.enter_context(listener.accept()[0]))


def test_what_came_before_a_reset_is_read_and_then_the_reset_is_raised(pair):
    async def main(near, far):
        await far.send(b"one")
        assert await near.receive() == b"one"
        await far.send(b"two")
        far.abort()
        assert await near.receive() == b"two"
        with pytest.raises(ConnectionResetError):
            await near.receive()
        assert await near.receive() == b""
        near.close()

    uvloop.run(asyncio.wait_for(main(*pair), 60))


def test_sends_that_overlap_arrive_whole_and_in_order(pair):
    async def main(near, far):
        near.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)
        messages, sending, received = [bytes([n]) * 7 ** (n % 8) for n in range(40)], [], b""
        for message in messages:
            sending.append(asyncio.create_task(near.send(message)))
            received += await far.receive()
        while len(received) < sum(map(len, messages)):
            received += await far.receive()
        await asyncio.gather(*sending)
        assert received == b"".join(messages)
        near.close()
        far.close()

    uvloop.run(asyncio.wait_for(main(*pair), 60))
