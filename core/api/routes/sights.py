"""A running sandbox's open ports and its screen. Looking at them never wakes it."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated

from msgspec import Meta, Struct

from core.api.routes.commands import Guests
from core.api.streams import Download
from core.guest import sights
from core.guest.client import Guest
from core.model.errors import Conflict
from core.sandboxes.engine import Engine
from core.web.routing import Injected, Routes, Strict, To

routes = Routes("Ports and screens")


class OpenPort(Struct):
    port: int
    loopback: Annotated[bool, Meta(description="Whether it listens on loopback only.")]


class Listeners(Struct):
    ports: Annotated[list[OpenPort], Meta(description="The lowest 100 of TCP.")]
    displays: Annotated[list[int], Meta(description="The numbers of its X displays.")]


class Display(Strict):
    display: Annotated[int, Meta(ge=0, le=999)] = 0


class AwakeGuests(Injected):
    engine: Engine
    guests: Guests

    async def of(self, sandbox_id: str) -> Guest:
        await self.engine.get(self.guests.caller.team_id, sandbox_id)
        if not self.guests.traffic.is_awake(sandbox_id):
            raise Conflict("only a running sandbox has open ports or a screen: wake it")
        return await self.guests.traffic.guest(sandbox_id)


@routes("GET /v1/sandboxes/{id}/listeners", To.OWNER)
async def list_listeners(guests: AwakeGuests, id: str) -> Listeners:
    """List the ports and the X displays on which programs in the sandbox listen."""
    guest = await guests.of(id)
    ports = [OpenPort(*each) for each in (await sights.listening_ports(guest)).items()]
    return Listeners(ports, await sights.displays(guest))


@routes("GET /v1/sandboxes/{id}/screen", To.OWNER)
async def capture_screen(guests: AwakeGuests, id: str, query: Display) -> Download:
    """Download a PNG of a desktop's screen."""
    picture = sights.screen(await guests.of(id), query.display)

    async def whole() -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(picture):
            first = await anext(picture)
            yield b""
            yield first
            async for piece in picture:
                yield piece

    await anext(pieces := whole())  # So that a refusal comes before the response has begun.
    return Download(None, pieces)
