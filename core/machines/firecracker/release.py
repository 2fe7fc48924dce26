"""Obtains Firecracker and its jailer, from the official release or the operator's directory."""

import hashlib
import io
import tarfile
import urllib.request
from pathlib import Path
from typing import NamedTuple

from core.host import progress
from core.host.cache import Artifact, Cache
from core.model.errors import HostError

VERSION = "v1.16.1"
_SHA256 = "382a02a869e4d6d5cb14c40577f9545e8458021ea8b0b2d3fc10ec14d9c242e6"
_URL = (
    "https://github.com/firecracker-microvm/firecracker/releases/download/"
    f"{VERSION}/firecracker-{VERSION}-x86_64.tgz"
)
_MAX_DOWNLOAD = 200 * 2**20


class Release(NamedTuple):
    firecracker: Artifact
    jailer: Artifact


def obtain(cache: Cache, own_directory: Path | None) -> Release:
    if own_directory is None:
        entry = cache.entry("firecracker", [_SHA256], _download)
        return Release(*(entry.artifact(name) for name in Release._fields))
    try:
        return Release(*(Artifact.of(own_directory / name) for name in Release._fields))
    except OSError as error:
        raise HostError(f"--firecracker-dir must hold firecracker and jailer: {error}") from None


def unpack(archive: bytes, sha256: str, directory: Path) -> None:
    if hashlib.sha256(archive).hexdigest() != sha256:
        raise HostError(f"{_URL} does not have the expected checksum. Is a proxy altering it?")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for name in Release._fields:
            member = tar.extractfile(f"release-{VERSION}-x86_64/{name}-{VERSION}-x86_64")
            assert member, "the checksum pins the archive's contents"
            (directory / name).write_bytes(member.read())
            (directory / name).chmod(0o755)


def _download(directory: Path) -> None:
    with progress.step(f"Downloading Firecracker {VERSION}"):
        try:
            with urllib.request.urlopen(_URL, timeout=30) as response:
                archive = response.read(_MAX_DOWNLOAD)
        except OSError as error:
            raise HostError(
                f"Cannot download {_URL}: {error}. Fetch it elsewhere, and name a directory that "
                "holds its two programs, as firecracker and jailer, with --firecracker-dir."
            ) from None
        unpack(archive, _SHA256, directory)
