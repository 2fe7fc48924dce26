"""What can be seen of a sandbox from inside: the sockets that listen, and a desktop's screen.

Both use calls that every released agent has. A guest can forge either, so each has a limit.
"""

import contextlib
import ipaddress
import re
import struct
from collections.abc import AsyncGenerator

from core.guest import model
from core.guest.agent import wire
from core.guest.client import Guest
from core.model.errors import GuestError, NotFound

MAX_PORTS, MAX_DISPLAYS = 100, 8
MAX_PICTURE_BYTES, MAX_PICTURE_SIDE = 32 * 2**20, 8192

_MAX_TABLE_BYTES = 256 * 1024  # The kernel lists TCP's listeners before its connections.
_SECONDS_TO_CAPTURE = 30
_LISTENER = re.compile(rb": ([0-9A-F]{8}|[0-9A-F]{32}):([0-9A-F]{4}) [0-9A-F]+:0000 0A ")
_DISPLAY = re.compile(rb" @?/tmp/\.X11-unix/X([0-9]{1,3})$", re.MULTILINE)
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_HEAD = struct.Struct(f">{len(_PNG_START)}sII")


async def listening_ports(guest: Guest) -> dict[int, bool]:
    """The lowest TCP ports that have a listener, each with whether that is on loopback only."""
    ports: dict[int, bool] = {}
    for table in ("tcp", "tcp6"):
        for address, digits in _LISTENER.findall(await _table(guest, table)):
            if (port := int(digits, 16)) not in (0, wire.PORT):
                ports[port] = ports.get(port, True) and _is_loopback(address)
    return dict(sorted(ports.items())[:MAX_PORTS])


async def displays(guest: Guest) -> list[int]:
    """The numbers of the X displays that have a server."""
    return sorted(set(map(int, _DISPLAY.findall(await _table(guest, "unix")))))[:MAX_DISPLAYS]


async def screen(guest: Guest, display: int) -> AsyncGenerator[bytes, None]:
    """Yields a PNG of the display. Its dimensions are checked before the first piece."""
    script = "exec scrot --pointer --overwrite --format png --file -"
    command = model.Command(
        ["/bin/sh", "-c", script], {"DISPLAY": f":{display}"}, lifetime=_SECONDS_TO_CAPTURE
    )
    held, size = b"", 0
    async with contextlib.aclosing(guest.output_of(command)) as output:
        async for chunk in output:
            held, size = held + chunk, size + len(chunk)
            if size > MAX_PICTURE_BYTES:
                raise GuestError("the picture of the screen is over the limit of 32 MiB")
            if size >= _PNG_HEAD.size:
                if size == len(held):
                    _check_picture(held)
                yield held
                held = b""
    if size < _PNG_HEAD.size:
        raise GuestError(
            f"there is no picture of the display :{display}. "
            "It needs an X server and the program scrot, as the template desktop has"
        )


def _check_picture(start: bytes) -> None:
    signature, *sides = _PNG_HEAD.unpack_from(start)
    if signature != _PNG_START or max(sides) > MAX_PICTURE_SIDE:
        raise GuestError(f"the screen is not a PNG of at most {MAX_PICTURE_SIDE} pixels a side")


async def _table(guest: Guest, name: str) -> bytes:
    text = bytearray()
    with contextlib.suppress(NotFound):  # A kernel may have no IPv6.
        _, chunks = await guest.read("root", f"/proc/1/net/{name}")
        async with contextlib.aclosing(chunks):
            async for chunk in chunks:
                text += chunk
                if len(text) >= _MAX_TABLE_BYTES:
                    break
    return bytes(text[:_MAX_TABLE_BYTES])


def _is_loopback(digits: bytes) -> bool:
    """The kernel prints an address as words of 32 bits, each with its lowest byte last."""
    words = bytes.fromhex(digits.decode())
    packed = b"".join(words[at : at + 4][::-1] for at in range(0, len(words), 4))
    address = ipaddress.ip_address(packed)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
