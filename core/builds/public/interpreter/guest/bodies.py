"""Parses and validates the bodies of requests."""

from typing import TypeVar

import msgspec

from .errors import BadInput

_VARIABLE_BYTES = 128 * 1024  # Linux starts no program that is handed a longer one.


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


Body = TypeVar("Body")


def parse(data: bytes, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(data or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"Invalid request: {error}.") from None
