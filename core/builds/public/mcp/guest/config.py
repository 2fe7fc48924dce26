"""Turns the SDK's `mcp` option into the servers to install and run. This starts nothing."""

import difflib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

HOME = Path("/opt/mcp-gateway/servers")
MAX_SERVERS = 32

_REPOSITORY = re.compile(r"github/(\w[\w.-]*/\w[\w.-]*)", re.ASCII)
_NPM = "npm install --prefix . --no-audit --no-fund --no-update-notifier --loglevel error"
_NPM += " --fetch-retry-mintimeout 1000 --fetch-retry-maxtimeout 3000"  # Or a failure takes 70 s.
_UV = "uv venv --quiet --clear . && uv pip install --quiet --python bin/python"


class Problem(Exception):
    """Why the gateway cannot start. The SDK shows this message."""


class Server(Struct):
    name: str
    directory: str  # Both commands run here.
    install: str
    run: list[str] = []
    env: dict[str, str] = {}


class _Listed(Struct, forbid_unknown_fields=True):
    """An entry of `servers.toml`, which explains these."""

    run: list[str]
    npm: str | None = None
    pypi: str | None = None
    required: dict[str, str] = {}
    optional: dict[str, str] = {}


class _Repository(Struct, forbid_unknown_fields=True, rename="camel"):
    run_cmd: str
    install_cmd: str | None = None
    envs: dict[str, str] | None = None


LISTED = msgspec.toml.decode(
    Path(__file__).with_name("servers.toml").read_bytes(), type=dict[str, _Listed]
)


def parse(text: str) -> list[Server]:
    try:
        asked = msgspec.json.decode(text, type=dict[str, dict[str, Any] | None])
    except msgspec.DecodeError as error:
        raise Problem(f"`mcp` maps each server's name to its settings: {error}.") from None
    if len(asked) > MAX_SERVERS:
        raise Problem(f"A sandbox may have {MAX_SERVERS} MCP servers.")
    return [
        (_from_repository if "/" in name else _configured)(name, settings or {})
        for name, settings in asked.items()
    ]


def listed(name: str) -> Server:
    """A server of the catalogue, which can be installed but has no settings yet."""
    if not (entry := LISTED.get(name)):
        similar = difflib.get_close_matches(name, LISTED, 1, 0.8)
        raise Problem(
            f"The catalogue has no server {name!r:.100}. "
            + (f"Did you mean {similar[0]}? " if similar else "")
            + f"It has: {', '.join(LISTED)}. Name any other by its repository: github/OWNER/REPO."
        )
    install = f"{_NPM} {entry.npm}" if entry.npm else f"{_UV} {entry.pypi}"
    return Server(name, str(HOME / name), install)


def _configured(name: str, settings: Mapping[str, Any]) -> Server:
    server, entry = listed(name), LISTED[name]
    given = {key: value for key, value in settings.items() if value not in (None, "", [])}
    known = entry.required | entry.optional
    if unknown := given.keys() - known.keys():
        takes = ", ".join(known) or "none"
        raise Problem(f"{name} has no setting {min(unknown)!r:.100}. Its settings are: {takes}.")
    if missing := [key for key in entry.required if key not in given]:
        raise Problem(f"{name} needs a value for {' and '.join(missing)}.")
    program, *arguments = entry.run
    server.run = [f"{server.directory}/{'node_modules/.bin' if entry.npm else 'bin'}/{program}"]
    server.run += arguments
    for key, value in given.items():
        words = list(map(_text, value if isinstance(value, list) else [value]))
        if (target := known[key]) == "...":
            server.run += words
        elif target.startswith("--"):
            server.run += [f"{target}={word}" for word in words]
        elif target:
            server.env[target] = ",".join(words)
    return server


def _from_repository(name: str, settings: Mapping[str, Any]) -> Server:
    if not (match := _REPOSITORY.fullmatch(name)):
        raise Problem(f"{name!r:.100} is not of the form github/OWNER/REPO.")
    # Older Python SDKs send run_cmd and install_cmd.
    settings = {key.replace("_cmd", "Cmd"): value for key, value in settings.items()}
    try:
        asked = msgspec.convert(settings, _Repository)
    except msgspec.ValidationError as error:
        raise Problem(f"{name} takes runCmd, and perhaps installCmd and envs: {error}.") from None
    clone = f"GIT_TERMINAL_PROMPT=0 git clone --quiet --depth 1 https://github.com/{match[1]} ."
    install = f"{clone} || exit\n{asked.install_cmd or ''}"
    return Server(name, str(HOME / name), install, ["bash", "-c", asked.run_cmd], asked.envs or {})


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
