"""Giving one program its own address for some host names. The machine's files stay as they are."""

import re
import tempfile
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from core.host import linux
from core.model.errors import HostError

T = TypeVar("T")

_HOSTS, _SOURCES, _CACHE = Path("/etc/hosts"), Path("/etc/nsswitch.conf"), Path("/var/run/nscd")


def with_names(names: Collection[str], address: str, store: Path, start: Callable[[], T]) -> T:
    """Calls `start` on a thread with mounts of its own, which the program that it starts inherits.

    That program may outlive the server, so it is not given the mounts below `store`.
    """

    def on_the_thread() -> T:
        try:
            linux.unshare_mounts()
            linux.unmount_below(store)
            _cover(_HOSTS, lambda text: _hosts_with(text, names, address))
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


def _hosts_with(text: str, names: Collection[str], address: str) -> str:
    # Without the second form, a client that asks for IPv6 alone would be answered by DNS.
    ours = (f"{form}{address} {name}\n" for name in names for form in ("", "::ffff:"))
    others = re.sub(r"\S+", lambda word: "" if word[0].lower() in names else word[0], text)
    return f"{others}\n{''.join(ours)}"


def _files_first(text: str) -> str:
    return re.sub(r"(?m)^[ \t]*hosts:(?![ \t]*files\b)", "hosts: files ", text)


def _cover(path: Path, change: Callable[[str], str]) -> None:
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(change(path.read_text("latin-1")).encode("latin-1"))
        copy.flush()
        Path(copy.name).chmod(0o644)
        linux.mount(copy.name, path, "", linux.MS_BIND)
