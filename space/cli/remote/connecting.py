"""Choosing the server that a command talks to, and the key that it sends."""

import functools
import os
import re
import ssl
import sys
from pathlib import Path
from typing import Annotated

import httpx
import typer

from core.model.errors import HostError
from core.model.settings import Settings, required
from space import settings
from space.cli.options import RECORDS, flags_for, load, with_flags
from space.cli.remote.client import Client

_option = functools.partial(typer.Option, rich_help_panel="The server")

Url = Annotated[str | None, _option(help="By default E2B_API_URL, or else the local server.")]
_FLAGS = {
    "url": Url,
    "team": Annotated[str | None, _option(help="The team to act for, with the operator's key.")],
    "data_dir": Annotated[str | None, _option(help="A server's data directory. It takes root.")],
    "config": Annotated[Path | None, _option(help="Its settings.", envvar="SPACE_CONFIG")],
}


def from_flags(
    url: str | None, team: str | None, data_dir: str | None, config: Path | None
) -> Client:
    if "" in (url, team):  # An unset shell variable must not send a command to another target.
        raise HostError("--url and --team cannot be empty.")
    if url := chosen_url(url, data_dir):
        return _remote(url, team)
    flags = {} if data_dir is None else {"data_dir": data_dir}
    return _local(settings.load(flags, os.environ, config), team)


with_client = with_flags(_FLAGS, from_flags)
"""Gives a command the flags that name a server, and a `Client` as its first argument."""


def _for_administration(url: str | None, config: Path | None, **flags: str | None) -> Client:
    chosen = load(config, **flags)
    has_records = sys.platform == "linux" and (chosen.database_url or os.geteuid() == 0)
    if url is None and has_records:
        from space.cli.in_process import InProcess

        return Client("http://localhost", "", None, False, InProcess(chosen))
    return connect(chosen_url(url, None), chosen)


with_administration = with_flags(
    {
        "url": Annotated[str | None, _option(help="A server to call, with SPACE_OPERATOR_KEY.")],
        **flags_for(*RECORDS, "operator_key"),
    },
    _for_administration,
)
"""The same for the operator's commands. Where they have the records, no server has to run."""


def chosen_url(url: str | None, data_dir: str | None) -> str | None:
    """Either flag overrides E2B_API_URL. None means the server that the settings describe."""
    return url if url is not None or data_dir is not None else os.getenv("E2B_API_URL") or None


def connect(url: str | None, chosen: Settings) -> Client:
    return _local(chosen, None) if url is None else _remote(url, None)


def _remote(url: str, team: str | None) -> Client:
    if not _is_usable(url := url.strip().rstrip("/")):
        raise HostError("Write the server's URL like https://sandboxes.example.com.")
    if not (key := (os.getenv("SPACE_OPERATOR_KEY") or os.getenv("E2B_API_KEY") or "").strip()):
        raise HostError("Put a team's key in E2B_API_KEY, or the operator's in SPACE_OPERATOR_KEY.")
    if not key.isprintable():  # The HTTP library's own error would quote the key.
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
    from core.storage.data_dir import DataDir
    from space.records import credentials_of

    data, trust = DataDir(chosen.data_dir), ssl.create_default_context()
    if chosen.database_url:
        url = required(chosen, "public_url")
    elif data.require_used() and data.is_served() and data.url.exists():
        url = data.url.read_text()
        if data.client_ca_bundle.exists():
            trust.load_verify_locations(data.client_ca_bundle)
    else:
        raise HostError(f"No server is running on {data.path}. Start `space serve` first.")
    return Client(url, chosen.operator_key or credentials_of(chosen).operator_key, team, trust)
