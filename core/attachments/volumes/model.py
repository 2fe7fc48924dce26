"""A volume, and a sandbox's mount of one."""

import dataclasses
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from core.machines.guest_kit import TOOLS
from core.model.errors import InvalidRequest, TooLarge

ATTACHMENT = "volumes"
MAX_MOUNTS = 16
MIN_SIZE_MB = 64
NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")

_LONGEST_PATH = 1024
_NEEDED = ("/proc", "/sys", "/dev", TOOLS)  # The sandbox does not work with these covered.


@dataclasses.dataclass(frozen=True)
class Volume:
    id: str
    team_id: str
    name: str | None  # None once it is deleted. It lasts for as long as a sandbox has it.
    size_mb: int
    created_at: int
    is_snapshot: bool = False  # A snapshot is a volume that nothing can change.
    used_bytes: int = 0
    revision: str | None = None  # New at each flush that changed it, and None before the first.
    # In a cluster:
    stored: str | None = None  # The key in the bucket of its latest changes.
    node_id: str | None = None  # The node that holds it now.
    home_id: str | None = None  # The node that held it last, and may still have a copy.


class Wanted(msgspec.Struct, frozen=True):
    """A mount in a request."""

    name: str
    path: str
    read_only: bool = False


class Mount(Wanted, frozen=True, kw_only=True):
    """A mount in a sandbox's record."""

    volume_id: str
    port: int  # Where a microVM finds the file server.


def mounts_in(attachments: Mapping[str, Any]) -> list[Mount]:
    return msgspec.convert(attachments.get(ATTACHMENT) or [], list[Mount])


def as_attachment(wanted: Sequence[Wanted]) -> dict[str, Any]:
    """Empty if none are wanted, so that such a request keeps the digest that it always had."""
    return {ATTACHMENT: wanted} if wanted else {}


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise InvalidRequest(
            f"{name[:200]!r} cannot name a volume: use 1 to 128 letters, digits, _ and -"
        )


def check_paths(wanted: Sequence[Wanted]) -> None:
    if len(wanted) > MAX_MOUNTS:
        raise TooLarge(f"a sandbox may mount {MAX_MOUNTS} volumes at most")
    paths = [each.path for each in wanted]
    for number, path in enumerate(paths):
        if "\0" in path or len(path) > _LONGEST_PATH or path != clean(path):
            raise InvalidRequest(
                f"a volume cannot be mounted at {path[:200]!r}: "
                "give an absolute path with no . or .. and no extra slash, such as /mnt/data"
            )
        for other in (*_NEEDED, *paths[:number]):
            if posixpath.commonpath([path, other]) in (path, other):
                raise InvalidRequest(f"a volume at {path!r} would overlap {other!r}")


def clean(path: str) -> str:
    """Makes a path absolute, and resolves its dots without looking at any file."""
    return posixpath.normpath("/" + path.lstrip("/"))
