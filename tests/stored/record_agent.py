"""Prints what the host and an agent say to each other: record_agent.py NAMESPACE CALL...

NAMESPACE is the path of the network namespace at the host's end of the sandbox's link. The host's
side is whichever `core` this Python imports. Run it with a copy of `agent_calls.py` beside it.
"""

import asyncio
import contextlib
import json
import sys

from agent_calls import CALLS, KINDS, result_of

from core.guest import connection
from core.guest.agent import wire
from core.guest.client import Guest
from core.network import link
from core.network.namespace import NetworkNamespace


def overhear(frames):
    """Wraps the two methods that every frame passes through."""
    write, take = connection.Connection._write, connection.Connection._next_frame

    def note(side, kind, payload):
        frames.append([side, KINDS[kind - 1], bytes(payload).decode()])

    def noted_write(self, kind, payload):
        note("host", kind, payload)
        write(self, kind, payload)

    def noted_take(self):
        if frame := take(self):
            note("agent", *frame)
        return frame

    connection.Connection._write, connection.Connection._next_frame = noted_write, noted_take


async def record(network, names):
    recorded = {}
    overhear(frames := [])
    pool = connection.Pool(network.tcp_socket, (link.GUEST_ADDRESS, wire.PORT))
    with contextlib.closing(pool):
        for name in names:
            result = await result_of(CALLS[name], Guest(pool))
            recorded[name] = {"frames": frames.copy(), "result": result}
            frames.clear()
    return recorded


if __name__ == "__main__":
    print(json.dumps(asyncio.run(record(NetworkNamespace(sys.argv[1]), sys.argv[2:]))))
