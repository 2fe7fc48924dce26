"""Parses references to templates and snapshots: `[team/]name[:tag]`, ignoring case."""

import re
from typing import NamedTuple

from core.model.errors import InvalidRequest

DEFAULT_TAG = "default"
FILES_ONLY = "@files"  # This suffix on a reference boots from the disk, ignoring saved memory.
ID = r"t[a-z0-9]{20}"

_PART = r"[a-z0-9_][a-z0-9._-]{0,127}"
_RULE = "is up to 128 letters, digits, '.', '_' and '-'"


class Name(NamedTuple):
    team: str | None
    name: str  # Or a template's id.
    tag: str | None  # Or a build's id.

    @classmethod
    def parse(cls, text: str) -> "Name | None":
        match = re.fullmatch(rf"(?:({_PART})/)?({_PART})(?::({_PART}))?", text.lower())
        return cls(*match.groups()) if match else None

    @classmethod
    def require(cls, text: str) -> "Name":
        if name := cls.parse(text):
            return name
        raise InvalidRequest(f"{text[:300]!r} is not a name: a name, and any :tag, {_RULE}")


def require_tag(text: str) -> str:
    if not re.fullmatch(_PART, text.lower()):
        raise InvalidRequest(f"{text[:300]!r} is not a tag: a tag {_RULE}")
    return text.lower()
