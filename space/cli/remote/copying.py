"""`space sandboxes cp`. It leaves out links and special files, and keeps programs executable."""

import contextlib
import dataclasses
import functools
import os
import posixpath
import re
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from core.host.logs import printable
from core.model.errors import InvalidRequest, NotFound, SpaceError
from space.cli.remote.client import Client, Json, path

MAX_DEPTH = 100

_IN_A_SANDBOX = re.compile(r"(i[a-z0-9]{20}):(.*)", re.DOTALL)


def copy(client: Client, source: str, target: str, user: str) -> None:
    outward, inward = _IN_A_SANDBOX.fullmatch(source), _IN_A_SANDBOX.fullmatch(target)
    if outward and not inward:
        _Files(client, outward[1], user).fetch(outward[2] or ".", target)
    elif inward and not outward:
        _Files(client, inward[1], user).send(source, inward[2] or ".")
    else:
        raise InvalidRequest("Write one of the two as ID:PATH, with a sandbox's id.")


@dataclasses.dataclass(frozen=True)
class _Files:
    client: Client
    sandbox: str
    user: str

    def send(self, source: str, target: str) -> None:
        if source == "-":
            self._upload(sys.stdin.buffer, target)
            return
        (local := Path(source)).stat()
        if target.endswith("/") or self._is_directory(target):
            target = posixpath.join(target, "" if local.name == ".." else local.name)
        programs = list(self._send(local, target, MAX_DEPTH))
        for start in range(0, len(programs), 100):
            chmod = ["/bin/chmod", "+x", "--", *programs[start : start + 100]]
            if not self.client.succeeds(self._route("commands"), chmod, self.user or None):
                raise SpaceError("the files were copied, but could not be made runnable")

    def fetch(self, source: str, target: str) -> None:
        if target == "-":
            return self._download(source, sys.stdout.buffer)
        entry, local = self._describe(source), Path(target)
        if target.endswith(("/", os.sep)) or local.is_dir():
            # Use the name that was typed, because the guest could answer with any local name.
            name = posixpath.basename(posixpath.normpath(source))
            local /= self.sandbox if name in ("", ".", "..", "~") else _plain(name)
        return self._fetch(entry, local, MAX_DEPTH)

    def _send(self, local: Path, target: str, depth_left: int) -> Iterator[str]:
        """Uploads a file or a tree, and yields the files that should be made executable."""
        if not local.is_dir():
            with local.open("rb") as file:
                written = self._upload(file, target)
            if local.stat().st_mode & 0o100:
                yield written
            return
        if not depth_left:
            raise SpaceError(f"{printable(local)} is over {MAX_DEPTH} levels deep")
        if not self._is_directory(target):
            self._call("POST", "directories", target)
        for child in sorted(local.iterdir()):
            if child.is_symlink() or not (child.is_dir() or child.is_file()):
                _leave_out(child)
            else:
                yield from self._send(child, posixpath.join(target, child.name), depth_left - 1)

    def _fetch(self, entry: Json, local: Path, depth_left: int) -> None:
        if entry["type"] == "file":
            local.parent.mkdir(parents=True, exist_ok=True)
            with _replacing(local, 0o777 if int(entry["mode"], 8) & 0o100 else 0o666) as file:
                self._download(entry["path"], file)
        elif entry["type"] != "directory":
            _leave_out(entry["path"])
        elif not depth_left or local.is_symlink():
            raise SpaceError(f"{printable(local)} is a link, or is over {MAX_DEPTH} levels deep")
        else:
            local.mkdir(parents=True, exist_ok=True)
            for child in self._call("GET", "directories", entry["path"])["items"]:
                self._fetch(child, local / _plain(child["name"]), depth_left - 1)

    def _upload(self, file: BinaryIO, target: str) -> str:
        chunks = iter(functools.partial(file.read, 2**20), b"")
        return str(self._call("PUT", "files/content", target, content=chunks)["path"])

    def _download(self, source: str, file: BinaryIO) -> None:
        with self.client.stream("GET", self._route("files/content"), params=self._at(source)) as r:
            file.writelines(r.iter_bytes())

    def _describe(self, remote: str) -> Json:
        """Follows a link, because this is for a path that the user named or is copying into."""
        entry = self._call("GET", "files", remote)
        is_link = entry["type"] == "symlink" and entry["target"] != entry["path"]
        return self._call("GET", "files", entry["target"]) if is_link else entry

    def _is_directory(self, remote: str) -> bool:
        try:
            return bool(self._describe(remote)["type"] == "directory")
        except NotFound:
            return False

    def _call(self, method: str, route: str, remote: str, **arguments: Any) -> Json:
        return self.client.call(method, self._route(route), params=self._at(remote), **arguments)

    def _route(self, route: str) -> str:
        return f"{path('sandboxes', self.sandbox)}/{route}"

    def _at(self, remote: str) -> dict[str, str]:
        if remote.encode(errors="replace").decode() != remote:
            raise InvalidRequest(f"{printable(remote)} is not UTF-8: put it in an archive")
        return {"path": remote, "user": self.user}


def _plain(name: str) -> str:
    """Refuses a name from the guest that would lead out of the target directory."""
    if name in ("", ".", "..") or "\0" in name or Path(name).name != name:
        raise SpaceError(f"the sandbox names a file {printable(name)!r}, which cannot be copied")
    return name


def _leave_out(name: object) -> None:
    print(f"space: left out {printable(name)}, a link or a special file.", file=sys.stderr)


@contextlib.contextmanager
def _replacing(target: Path, mode: int) -> Iterator[BinaryIO]:
    """Writes to a temporary file, so that a download that breaks off leaves `target` unchanged."""
    if target.exists() and not target.is_file():
        raise SpaceError(f"{printable(target)} is in the way, and is not a file")
    stage = target.with_name(f".space-{secrets.token_hex(8)}")
    try:
        with open(stage, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if target.exists():  # A private file stays private.
                stage.chmod(target.stat().st_mode & 0o777)
            yield file
        stage.replace(target)
    finally:
        stage.unlink(missing_ok=True)
