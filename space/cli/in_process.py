"""Serves the operator's routes inside the command itself, straight from the records."""

import asyncio
import contextlib
import types

import httpx
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from core.api.plane import NativeApi
from core.host import logs
from core.model.clock import Clock
from core.model.settings import Settings
from core.storage.database import Database
from core.teams.credentials import Credentials
from core.web.exchange import Exchange
from space.parts import of_records
from space.records import with_credentials


class InProcess(httpx.BaseTransport):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        async def serve(database: Database, credentials: Credentials) -> httpx.Response:
            parts = of_records(self._settings, database, Clock(), credentials)

            async def app(scope: Scope, receive: Receive, send: Send) -> None:
                none = types.SimpleNamespace(lost=asyncio.Future(), used_by=contextlib.nullcontext)
                scope.update(state={"connection": none}, client=None)
                with logs.tracing("", "") as trace:
                    exchange = Exchange(Request(scope, receive), send)
                    await NativeApi(credentials, ()).serve(exchange, parts, trace)

            request.headers["x-api-key"] = credentials.operator_key
            answer = await httpx.ASGITransport(app).handle_async_request(request)
            return httpx.Response(answer.status_code, content=await answer.aread())

        return with_credentials(self._settings, serve)
