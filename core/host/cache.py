"""Downloads and built images, shared by every server on the machine. Safe to delete."""

import dataclasses
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from core.host import files

_DIGESTS = "digests.json"
_KEEP_SUPERSEDED = 7 * 86400  # Another server on the machine may still be on an older release.


@dataclasses.dataclass(frozen=True)
class Artifact:
    """A file that never changes, and the SHA-256 that names it."""

    path: Path
    digest: str

    @classmethod
    def of(cls, path: Path) -> "Artifact":
        with path.open("rb") as file:
            return cls(path, hashlib.file_digest(file, "sha256").hexdigest())


@dataclasses.dataclass(frozen=True)
class Entry:
    path: Path

    def artifact(self, name: str) -> Artifact:
        return Artifact(self.path / name, json.loads((self.path / _DIGESTS).read_bytes())[name])

    @property
    def identity(self) -> str:
        """A hash of the top-level files. Put it in the recipe of an entry that depends on this."""
        return (self.path / _DIGESTS).read_text()


class Cache:
    def __init__(self, directory: Path, *, refresh: bool = False) -> None:
        """With `refresh`, each entry is built anew the first time that it is asked for."""
        self._directory = directory
        self._refresh = refresh
        self._built: set[Path] = set()

    def entry(self, name: str, recipe: Iterable[str], build: Callable[[Path], None]) -> Entry:
        """Returns the entry for `recipe`. If there is none, `build` fills a new directory."""
        parent = (path := self._path(name, recipe)).parent
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # Builds hold setuid programs.
        with (parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists() or (self._refresh and path not in self._built):
                _build(path, build)
                self._built.add(path)
            os.utime(path)
        return Entry(path)

    def find(self, name: str, recipe: Iterable[str]) -> Entry | None:
        return Entry(path) if (path := self._path(name, recipe)).exists() else None

    def _path(self, name: str, recipe: Iterable[str]) -> Path:
        key = hashlib.sha256(json.dumps(list(recipe)).encode()).hexdigest()[:16]
        return self._directory / name / key


def _build(path: Path, build: Callable[[Path], None]) -> None:
    with files.staged_directory(path) as stage:
        build(stage)
        digests = {f.name: Artifact.of(f).digest for f in stage.iterdir() if f.is_file()}
        (stage / _DIGESTS).write_text(json.dumps(digests, sort_keys=True))
    for other, age in files.ages(path.parent).items():
        if other.is_dir() and age > _KEEP_SUPERSEDED:
            shutil.rmtree(other)
