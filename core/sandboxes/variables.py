"""The part of a sandbox's record that is encrypted, because users keep their own keys there."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from core.model.errors import KeyWithdrawn, SpaceError, Unavailable
from core.model.sandbox import Sandbox, Withheld
from core.model.template import Defaults
from core.storage.schema import sandboxes
from core.teams.keyring import Keyring, Sealed

# The attachments that hold no secret, and that a listing shows.
_PLAIN = [column.name for column in sandboxes.c if column.info.get("is_plain")]


class _Variables(msgspec.Struct):
    defaults: Defaults
    env: Mapping[str, str]
    attachments: Mapping[str, Any]


class Stored(NamedTuple):
    columns: dict[str, Any]  # Of the sandbox's own row.
    sealed: Sealed | None


async def seal(keyring: Keyring, sandbox: Sandbox) -> Stored:
    text = msgspec.json.encode(_Variables(sandbox.defaults, sandbox.env, sandbox.attachments))
    size = len(text) + sum(len(key) + len(value) + 64 for key, value in sandbox.metadata.items())
    if keyring.has_old_node:
        sealed, plain = None, {"defaults": sandbox.defaults, "env": sandbox.env}
        plain |= sandbox.attachments
    else:
        sealed = await keyring.seal(sandbox.team_id, text)
        plain = {"defaults": sandbox.defaults.blanked(), "env": {}}
        plain |= {name: {} for name in sandbox.attachments} | _plain_of(sandbox)
    return Stored(msgspec.to_builtins(plain) | {"record_bytes": size}, sealed)


async def opened(keyring: Keyring, blank: Sandbox, sealed: Sealed) -> Sandbox:
    """Without its team's key, a sandbox can still be listed, paused at its deadline and killed."""
    try:
        found = msgspec.json.decode(await keyring.open(*sealed), type=_Variables)
    except (KeyWithdrawn, Unavailable) as error:
        return withheld(blank, error)
    return dataclasses.replace(blank, **msgspec.structs.asdict(found))


def withheld(blank: Sandbox, reason: SpaceError) -> Sandbox:
    attachments = Withheld(reason, _plain_of(blank))
    return dataclasses.replace(blank, env=Withheld(reason), attachments=attachments)


def _plain_of(sandbox: Sandbox) -> dict[str, Any]:
    return {name: sandbox.attachments.get(name) for name in _PLAIN}
