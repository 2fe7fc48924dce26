"""The routes of port 49999. The host has already checked the caller's token."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from aiohttp import web

from . import languages, limits
from .cell import Cell
from .contexts import HOME, Context, Contexts
from .errors import BadInput, Refusal
from .kernel import SOCKETS

Body = TypeVar("Body")

PORT = 49999
_VARIABLE_BYTES = 128 * 1024  # Linux starts no program that is handed a longer one.

_contexts = Contexts()


class Execute(msgspec.Struct):
    code: str
    context_id: str | None = None
    language: str | None = None
    env_vars: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if self.context_id and self.language:
            raise ValueError("Give context_id or language, not both")
        for name, value in (self.env_vars or {}).items():
            if not name or "=" in name or "\0" in name + value:
                raise ValueError(f"The variable {name!r:.100} needs a name without =, and no NUL")
            if len(f"{name}={value}".encode()) >= _VARIABLE_BYTES:
                raise ValueError(f"The variable {name!r:.100} passes 128 KiB. Use a file")


class CreateContext(msgspec.Struct):
    language: str | None = None
    cwd: str | None = None


async def health(_: web.Request) -> web.Response:
    return web.json_response("OK")


async def execute(request: web.Request) -> web.StreamResponse:
    body = await _parse(request, Execute)
    if body.context_id:
        context = _contexts.get(body.context_id)
        language = context.language
    else:
        language = languages.named(body.language)
        context = _contexts.default(language)
    cell = Cell(body.code, language, body.env_vars or {})
    context.submit(cell)
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    try:
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            async for lines in cell.lines():
                await response.write(lines)
    finally:
        cell.is_abandoned = True
    return response


async def create_context(request: web.Request) -> web.Response:
    body = await _parse(request, CreateContext)
    language = languages.named(body.language)
    cwd = os.path.join(HOME, body.cwd) if body.cwd else HOME
    if not await asyncio.to_thread(os.path.isdir, cwd):
        raise BadInput(f"The cwd {cwd!r:.200} is not a directory. Create it first.")
    return web.json_response(_describe(await _contexts.create(language, cwd)))


async def list_contexts(_: web.Request) -> web.Response:
    return web.json_response([_describe(context) for context in _contexts])


async def restart_context(request: web.Request) -> web.Response:
    await _contexts.get(request.match_info["id"]).restart()
    return web.json_response(None)


async def remove_context(request: web.Request) -> web.Response:
    _contexts.remove(_contexts.get(request.match_info["id"]))
    return web.json_response(None)


_ROUTES = [
    web.get("/health", health),
    web.post("/execute", execute),
    web.post("/contexts", create_context),
    web.get("/contexts", list_contexts),
    web.post("/contexts/{id}/restart", restart_context),
    web.delete("/contexts/{id}", remove_context),
]


async def _parse(request: web.Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.read() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"Invalid request: {error}.") from None


def _describe(context: Context) -> dict[str, str]:
    return {"id": context.id, "language": context.language.name, "cwd": context.cwd}


async def _refusals(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return web.Response(status=refusal.status, text=str(refusal))
    except web.HTTPRequestEntityTooLarge:
        most = limits.REQUEST_BYTES // limits.MIB
        return web.Response(
            status=413, text=f"The request passes {most} MiB. Upload data as files."
        )


async def _application() -> web.Application:
    # The port opens only after this, so a snapshot taken once /health passes has a warm kernel.
    await _contexts.default(languages.PYTHON).start()
    application = web.Application(
        middlewares=[web.middleware(_refusals)], client_max_size=limits.REQUEST_BYTES
    )
    application.add_routes(_ROUTES)
    return application


if __name__ == "__main__":
    shutil.rmtree(SOCKETS, ignore_errors=True)
    SOCKETS.mkdir(mode=0o700, parents=True)
    web.run_app(
        _application(),
        port=PORT,
        handler_cancellation=True,  # This is how a cell learns that its client has disconnected.
        shutdown_timeout=1,
        access_log=None,
        print=None,
    )
