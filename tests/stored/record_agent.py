"""Prints what the host and a container's agent say to each other: record_agent.py KEEPER_PID.

The host's side is whichever `core` this Python imports.
"""

import asyncio
import contextlib
import json
import sys

from core.guest import connection
from core.guest.agent import wire
from core.guest.client import Guest
from core.network import link
from core.runtimes.container import keeper
from tests.harness.agent_calls import CALLS, KINDS, result_of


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


async def record(network):
    recorded = {}
    overhear(frames := [])
    pool = connection.Pool(network.tcp_socket, (link.GUEST_ADDRESS, wire.PORT))
    with contextlib.closing(pool):
        for name, call in CALLS.items():
            result = await result_of(call, Guest(pool))
            recorded[name] = {"frames": frames.copy(), "result": result}
            frames.clear()
    return recorded


if __name__ == "__main__":
    calls = asyncio.run(record(keeper.host_side_network(int(sys.argv[1]))))
    lines = (f"{json.dumps(name)}: {json.dumps(call)}" for name, call in calls.items())
    print("{\n" + ",\n".join(lines) + "\n}")
