"""The port for probes, an autoscaler and Prometheus. It asks for no key: keep it private."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from core.model.errors import NotFound, SpaceError
from core.model.settings import Settings
from core.web.http import json_response
from e2b_compat.errors import error_response
from space import port

Report = Callable[[], Awaitable[Response]]


@contextlib.asynccontextmanager
async def serving(settings: Settings, reports: Mapping[str, Report]) -> AsyncIterator[None]:
    """/health does not check the database, because restarting this process would not mend it."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["path"] == "/health":
                response = json_response({"status": "ok"})
            elif report := reports.get(scope["path"]):
                with scope["state"]["connection"].used_by("(status)"):
                    response = await report()
            else:
                raise NotFound(f"this port has: {', '.join(['/health', *reports])}")
        except SpaceError as error:
            response = error_response(error)
        await response(scope, receive, send)

    async with contextlib.AsyncExitStack() as stack:
        if settings.status_listen:
            listener = stack.enter_context(port.bind(settings.status_listen, "--status-listen"))
            await stack.enter_async_context(port.serving(app, port.accepted(listener)))
        yield
