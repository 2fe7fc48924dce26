"""One call of each of the agent's operations, in an order in which a real agent can take them."""

import asyncio
import contextlib
import inspect
import json

import msgspec

from core.guest.model import Command, TerminalSize, Watch
from core.model.errors import SpaceError

KINDS = ["CALL", "DATA", "END", "EVENT", "STDOUT", "STDERR", "TERMINAL", "DONE", "FAIL"]  # From 1.
WATCH = Watch("/tmp", None, recursive=True, describe=True, network_mounts=False)


async def body():
    yield b"text"


async def read(guest):
    size, chunks = await guest.read(None, "/tmp/file", slice(1, 3))
    return size, [chunk async for chunk in chunks]


async def first(stream):
    async with contextlib.aclosing(stream):
        return await anext(stream)


async def cap_disk(guest):
    """The agent never answers. The host ends the call by hanging up."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(3):
            await guest.cap_disk()
            return "answered"
    return "held"


async def free_blocks(guest):
    async with guest.free_blocks() as (spans, _):
        return [(span.start, len(span)) for span in spans]


IN_A_CONTAINER = {
    "hello": lambda guest: guest.hello(),
    "set_clock": lambda guest: guest.set_clock(),
    "reseed": lambda guest: guest.reseed(),
    "freeze": lambda guest: guest.freeze(own_kernel=False),
    "thaw": lambda guest: guest.thaw(own_kernel=False),
    "drop_connections": lambda guest: guest.drop_connections(),
    "usage": lambda guest: guest.usage(),
    "take_oom_kills": lambda guest: guest.collect_oom_kills(),
    "has_enabled_units": lambda guest: guest.has_enabled_units(),
    "mount_volumes": lambda guest: guest.mount_volumes("169.254.0.22", [], 60),
    "end_lock_holders": lambda guest: guest.end_lock_holders([20000]),
    "trust": lambda guest: guest.trust("BEGIN\nAAAA\nEND"),
    "configure": lambda guest: guest.configure("user", "/tmp", {"PATH": "/usr/bin"}),
    "environment": lambda guest: guest.environment(),
    "start": lambda guest: guest.start(Command(["sh", "-c", "echo a; exit 3"], tag="done")),
    "attach": lambda guest: guest.attach("done"),
    "start in the background": lambda guest: first(
        guest.start(Command(["cat"], tag="cat", stdin=True))
    ),
    "processes": lambda guest: guest.processes(),
    "input": lambda guest: guest.send_input("cat", b"line", terminal=False),
    "input at an offset": lambda guest: guest.send_input("cat", b"more", terminal=False, offset=0),
    "resize": lambda guest: guest.resize("cat", TerminalSize(80, 24)),
    "close_input": lambda guest: guest.close_input("cat"),
    "signal": lambda guest: guest.signal("none", 15),
    "write": lambda guest: guest.write(None, "/tmp/file", body(), {"key": "value"}),
    "read": read,
    "stat": lambda guest: guest.stat("root", "/tmp/file"),
    "make_directory": lambda guest: guest.make_directory(None, "/tmp/directory"),
    "move": lambda guest: guest.move(None, "/tmp/file", "/tmp/directory/file"),
    "list": lambda guest: guest.list_directory(None, "/tmp", 2),
    "watch": lambda guest: first(guest.watch(WATCH)),
    "create_watcher": lambda guest: guest.create_watcher(WATCH),
    "poll_watcher": lambda guest: guest.poll_watcher("none"),
    "remove_watcher": lambda guest: guest.remove_watcher("none"),
    "remove": lambda guest: guest.remove(None, "/tmp/directory"),
}
# These act on the guest's own kernel.
IN_A_MICROVM = {"free_blocks": free_blocks, "cap_disk": cap_disk}
CALLS = IN_A_CONTAINER | IN_A_MICROVM


async def result_of(call, guest):
    try:
        made = call(guest)
        result = [item async for item in made] if inspect.isasyncgen(made) else await made
    except SpaceError as error:
        return repr(error)
    return json.loads(msgspec.json.encode(result))
