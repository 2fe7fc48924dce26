"""Leading one program's calls for hosted E2B to this machine, whose own files stay as they are.

The program gets its own address for E2B's host names. Its calls must also be kept away from an HTTP
proxy, which would resolve those names itself.
"""

import contextlib
import re
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from core.host import linux
from core.model.errors import HostError
from space.migration import hosted

T = TypeVar("T")

_HOSTS, _SOURCES, _CACHE = Path("/etc/hosts"), Path("/etc/nsswitch.conf"), Path("/var/run/nscd")
_DIRECT = ("127.0.0.1", "localhost", ".localhost", *hosted.HOSTS)
_PROXIES = {"http_proxy", "https_proxy", "all_proxy"}
_FILES = (".env", ".env.local")
_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^"'#\r\n]*)""")


def with_names(address: str, store: Path, start: Callable[[], T]) -> T:
    """Calls `start` on a thread with mounts of its own, which the program that it starts inherits.

    That program may outlive the server, so it is not given the mounts below `store`.
    """

    def on_the_thread() -> T:
        try:
            linux.unshare_mounts()
            linux.unmount_below(store)
            _cover(_HOSTS, lambda text: _hosts_with(text, address))
            # systemd-resolved and nscd would answer from the machine's own hosts file.
            if _SOURCES.exists():
                _cover(_SOURCES, _files_first)
            if _CACHE.is_dir():
                linux.mount("none", _CACHE, "tmpfs", linux.MS_RDONLY)
        except OSError as error:
            raise HostError(f"Cannot keep the command from calling hosted E2B: {error}.") from None
        return start()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(on_the_thread).result()


def _hosts_with(text: str, address: str) -> str:
    # Without the second form, a client that asks for IPv6 alone would be answered by DNS.
    ours = (f"{form}{address} {name}\n" for name in hosted.HOSTS for form in ("", "::ffff:"))
    others = re.sub(r"\S+", lambda word: "" if word[0].lower() in hosted.HOSTS else word[0], text)
    return f"{others}\n{''.join(ours)}"


def _files_first(text: str) -> str:
    return re.sub(r"(?m)^[ \t]*hosts:(?![ \t]*files\b)", "hosts: files ", text)


def _cover(path: Path, change: Callable[[str], str]) -> None:
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(change(path.read_text("latin-1")).encode("latin-1"))
        copy.flush()
        Path(copy.name).chmod(0o644)
        linux.mount(copy.name, path, "", linux.MS_BIND)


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
