"""Which server a command is for, and with which key."""

import inspect
import os
import re
import ssl
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import httpx
import typer

from core.model.errors import HostError
from core.model.settings import Settings, required
from space import settings
from space.cli.remote.client import Client

_Command = Callable[..., None]


def _option(kind: object, about: str, **more: Any) -> object:
    return Annotated[kind, typer.Option(help=about, rich_help_panel="The server", **more)]


Url = Annotated[
    str | None,
    typer.Option(
        help="By default E2B_API_URL, or else the one on this machine.",
        rich_help_panel="The server",
    ),
]
_OPTIONS = {
    "url": Url,
    "team": _option(str | None, "The team to act for, with the operator's key."),
    "data_dir": _option(Path | None, "That of a server on this machine. It takes root."),
    "config": _option(Path | None, "That server's settings.", envvar="SPACE_CONFIG"),
}


def with_client(command: _Command) -> _Command:
    """Gives a command the flags that name a server, and a `Client` as its first argument."""

    def run(**arguments: Any) -> None:
        command(from_flags(*map(arguments.pop, _OPTIONS)), **arguments)

    own = list(inspect.signature(command).parameters.values())[1:]
    parameters = own + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _OPTIONS.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    return run


def from_flags(
    url: str | None, team: str | None, data_dir: Path | None, config: Path | None
) -> Client:
    flags = {"data_dir": str(data_dir)} if data_dir else {}
    return connect(url, team, data_dir, lambda: settings.load(flags, os.environ, config))


def connect(
    url: str | None, team: str | None, data_dir: Path | None, local: Callable[[], Settings]
) -> Client:
    if "" in (url, team):  # An unset shell variable must not turn a command on another target.
        raise HostError("--url and --team cannot be empty.")
    if url := url or (None if data_dir else os.getenv("E2B_API_URL")):
        return _remote(url.strip().rstrip("/"), team)
    return _local(local(), team)


def _remote(url: str, team: str | None) -> Client:
    if not _is_usable(url):
        raise HostError("Write the server's URL like https://sandboxes.example.com.")
    if not (key := (os.getenv("SPACE_OPERATOR_KEY") or os.getenv("E2B_API_KEY") or "").strip()):
        raise HostError("Put a team's key in E2B_API_KEY, or the operator's in SPACE_OPERATOR_KEY.")
    if not key.isprintable():  # The HTTP library's own complaint would quote it.
        raise HostError("The key has a line break or a control character in it.")
    return Client(url, key, team, True)


def _is_usable(url: str) -> bool:
    try:
        parts = httpx.URL(url)
        parts.host.encode("idna")
    except (httpx.InvalidURL, UnicodeError):
        return False
    is_plain = re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", url, re.ASCII)
    return bool(is_plain and parts.host) and (parts.port or 0) <= 65535


def _local(chosen: Settings, team: str | None) -> Client:
    if sys.platform != "linux" or not (chosen.database_url or os.geteuid() == 0):
        raise HostError("Name a server with --url or E2B_API_URL, or use sudo on its machine.")
    from core.admin.keys import Keys, operator_key
    from core.storage.data_dir import DataDir

    data, trust = DataDir(chosen.data_dir), ssl.create_default_context()
    if chosen.database_url:
        url = required(chosen, "public_url")
    elif data.require_used() and data.is_served() and data.url.exists():
        url = data.url.read_text()
    else:
        raise HostError(f"No server is running on {data.path}. Start `space serve` first.")
    if not chosen.database_url and data.client_ca_bundle.exists():
        trust.load_verify_locations(data.client_ca_bundle)
    return Client(url, operator_key(chosen, Keys.of(chosen).tokens), team, trust)
