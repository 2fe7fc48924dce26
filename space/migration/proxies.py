"""Keeping a program's calls to E2B away from its HTTP proxy, which would resolve their names."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path

from core.model.errors import HostError
from space.migration import hosted

_DIRECT = ("127.0.0.1", "localhost", ".localhost", *hosted.HOSTS)
_PROXIES = {"http_proxy", "https_proxy", "all_proxy"}
_FILES = (".env", ".env.local")
_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^"'#\r\n]*)""")


def exemptions(env: Mapping[str, str], project: Path) -> dict[str, str]:
    """Returns variables to add to `env`, even if it has no proxy, as the program may add one.

    A program that loads `.env` without override keeps them, so they include that file's list.
    """
    filed = _assignments(project)
    has_proxy = any(v and n.lower() in _PROXIES for n, v in (*env.items(), *filed.items()))
    if has_proxy and "E2B_API_URL" in filed and _exempt(filed) not in (None, "*"):
        raise HostError(
            "Your .env sets both E2B_API_URL and NO_PROXY, so the program could reach hosted E2B "
            "through your proxy. Take one of the two out of that file, and run this again."
        )
    own = _exempt(env) or _exempt(filed)
    both = own if own == "*" else ",".join(filter(None, (own, *_DIRECT)))
    return {"no_proxy": both, "NO_PROXY": both}


def _exempt(variables: Mapping[str, str]) -> str | None:
    lower = variables.get("no_proxy")
    return lower or variables.get("NO_PROXY", lower)


def _assignments(project: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for path in (project / name for name in _FILES):
        with contextlib.suppress(OSError):
            if path.is_file():  # It may be a virtual environment, or a password store's pipe.
                pairs = _ASSIGNMENT.findall(path.read_text(errors="replace"))
                found |= {name: value.strip() for name, value in pairs}
    return found
