"""The routes of port 49999. The host has already checked the caller's token."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Awaitable, Callable

from aiohttp import web

from . import bodies, languages, limits
from .cell import Cell
from .context import Context
from .contexts import HOME, Contexts
from .errors import BadInput, Refusal
from .kernel import SOCKETS

PORT = 49999


class Routes:
    def __init__(self, contexts: Contexts) -> None:
        self._contexts = contexts

    async def health(self, _: web.Request) -> web.Response:
        return web.json_response("OK")

    async def execute(self, request: web.Request) -> web.StreamResponse:
        body = bodies.parse(await request.read(), bodies.Execute)
        if body.context_id:
            context = self._contexts.get(body.context_id)
            language = context.language
        else:
            language = languages.named(body.language)
            context = self._contexts.default(language)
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

    async def create_context(self, request: web.Request) -> web.Response:
        body = bodies.parse(await request.read(), bodies.CreateContext)
        language = languages.named(body.language)
        cwd = os.path.join(HOME, body.cwd) if body.cwd else HOME
        if not await asyncio.to_thread(os.path.isdir, cwd):
            raise BadInput(f"The cwd {cwd!r:.200} is not a directory. Create it first.")
        return web.json_response(_describe(await self._contexts.create(language, cwd)))

    async def list_contexts(self, _: web.Request) -> web.Response:
        return web.json_response([_describe(context) for context in self._contexts])

    async def restart_context(self, request: web.Request) -> web.Response:
        await self._contexts.get(request.match_info["id"]).restart()
        return web.json_response(None)

    async def remove_context(self, request: web.Request) -> web.Response:
        self._contexts.remove(self._contexts.get(request.match_info["id"]))
        return web.json_response(None)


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
    contexts = Contexts()
    # The port opens only after this, so a snapshot taken once /health passes has a warm kernel.
    await contexts.default(languages.PYTHON).start()
    routes = Routes(contexts)
    application = web.Application(
        middlewares=[web.middleware(_refusals)], client_max_size=limits.REQUEST_BYTES
    )
    application.add_routes(
        [
            web.get("/health", routes.health),
            web.post("/execute", routes.execute),
            web.post("/contexts", routes.create_context),
            web.get("/contexts", routes.list_contexts),
            web.post("/contexts/{id}/restart", routes.restart_context),
            web.delete("/contexts/{id}", routes.remove_context),
        ]
    )
    return application


def main() -> None:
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


if __name__ == "__main__":
    main()
