"""Calls to a server's native API."""

import contextlib
import json
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote

import httpx

from core.host.logs import printable
from core.model.errors import NotFound, SpaceError, Unavailable
from core.model.settings import Address

Json = dict[str, Any]

_TIMEOUT = httpx.Timeout(None, connect=10)  # The server bounds its own waits.
_STREAM_TIMEOUT = httpx.Timeout(60, connect=10)  # Four of the server's keepalives.
_POLL_SECONDS = 0.5


class Refused(SpaceError):
    def __init__(self, error: Json) -> None:
        super().__init__(printable(error["message"]))
        self.code, self.retry = error["code"], error["retry"]


class Client:
    def __init__(
        self,
        url: str,
        key: str,
        team: str | None,
        trust: ssl.SSLContext | bool,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        headers = {"X-API-Key": key, "Space-Actor": quote(actor(), safe="@")}
        headers |= {"Space-Team": printable(team)} if team else {}
        self._url, self.has_a_teams_key = url, key.startswith("e2b_")
        # A client with its own transport ignores HTTP_PROXY, so the key stays on this machine.
        host = httpx.URL(url).host
        is_local = Address(host, 0).is_loopback or host == socket.gethostname().lower()
        self._http = httpx.Client(
            transport=transport or (httpx.HTTPTransport(verify=trust) if is_local else None),
            base_url=f"{url}/v1",
            headers={name.encode(): value.encode() for name, value in headers.items()},
            timeout=_TIMEOUT,
            verify=trust,
        )

    def act_for(self, team: str) -> None:
        self._http.headers["Space-Team"] = quote(team)

    def call(self, method: str, path: str, **arguments: Any) -> Json:
        with self.stream(method, path, **arguments) as response:
            try:
                found: Json = json.loads(response.read() or b"{}")
            except ValueError:
                raise self._stranger(response) from None
        return found

    def items(self, path: str, **query: Any) -> Iterator[Json]:
        """Yields the items of every page of a list."""
        while True:
            page = self.call("GET", path, params={"limit": 1000, **query})
            yield from page["items"]
            if not (cursor := page["next"]):
                return
            query["cursor"] = cursor

    def log_lines(self, path: str, is_over: Callable[[], bool]) -> Iterator[Json]:
        cursor = ""
        while True:
            was_over = is_over()  # Asked before reading, so that the last lines are not missed.
            for line in self.items(path, cursor=cursor):
                cursor = line["id"]
                yield line
            if was_over:
                return
            time.sleep(_POLL_SECONDS)

    def events(self, method: str, path: str, **arguments: Any) -> Iterator[tuple[str | None, Json]]:
        """Yields each server-sent event with its id."""
        with self.stream(method, path, timeout=_STREAM_TIMEOUT, **arguments) as response:
            for fields in _frames(response.iter_bytes()):
                yield fields.get("id"), json.loads(fields["data"])

    def succeeds(self, commands: str, argv: list[str], user: str | None) -> bool:
        """Runs a program and discards its output. `commands` is the sandbox's route for that."""
        body = json.dumps({"command": argv, "user": user})
        return any(e.get("status") == 0 for _, e in self.events("POST", commands, content=body))

    @contextlib.contextmanager
    def stream(self, method: str, path: str, **arguments: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **arguments) as response:
                if not response.is_success:
                    raise self._failure(response)
                yield response
        except httpx.TransportError as error:
            raise Unavailable(f"{self._url} does not answer: {error}") from None

    def _failure(self, response: httpx.Response) -> SpaceError:
        try:
            refused = Refused(json.loads(response.read()))
        except (ValueError, KeyError, TypeError):
            return self._stranger(response)
        return NotFound(str(refused)) if refused.code == "not_found" else refused

    def _stranger(self, response: httpx.Response) -> SpaceError:
        return Unavailable(f"{self._url} answered {response.status_code}, and not as SPACE does")


def actor() -> str:
    """Who is at the keyboard, for the server's log of changes."""
    names = map(os.getenv, ("SUDO_USER", "USER", "USERNAME"))
    return f"{next(filter(None, names), 'someone')}@{socket.gethostname()}"


def path(*parts: str) -> str:
    """Joins a path so that no part, not even an unset shell variable, can select another route."""
    if any(part.strip(".") == "" for part in parts):
        raise SpaceError("an id or a name cannot be empty")
    return "".join(f"/{quote(part, safe='', errors='replace')}" for part in parts)


def _frames(chunks: Iterable[bytes]) -> Iterator[dict[str, str]]:
    rest = b""
    for chunk in chunks:
        *frames, rest = (rest + chunk).split(b"\n\n")
        for frame in frames:
            lines = (line.partition(": ") for line in frame.decode().split("\n"))
            if "data" in (fields := {name: value for name, _, value in lines}):
                yield fields
