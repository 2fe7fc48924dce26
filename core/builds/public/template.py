"""What a public template's recipe is written with. Each starts from `base`, and runs as root."""

import dataclasses
import hashlib
import io
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from core.builds.recipe import Recipe, Step
from core.templates.base import BASE


class Copy(NamedTuple):
    source: Path  # A file, or a folder's contents.
    directory: str

    def archive(self) -> bytes:
        """The same files always give the same bytes, so that their step is cached. Blocks."""
        is_folder, buffer = self.source.is_dir(), io.BytesIO()
        root = self.source if is_folder else self.source.parent
        with tarfile.open(fileobj=buffer, mode="w") as tar:
            for path in sorted(root.rglob("*")) if is_folder else [self.source]:
                if path.is_file() and "__pycache__" not in path.parts:
                    member = tarfile.TarInfo(str(path.relative_to(root)))
                    member.size = len(content := path.read_bytes())
                    tar.addfile(member, io.BytesIO(content))
        return buffer.getvalue()


@dataclasses.dataclass(frozen=True)
class PublicTemplate:
    name: str
    summary: str
    steps: Sequence[Copy | str]  # A string is a command.
    memory_mb: int = 2048
    start: str | None = None
    ready: str | None = None

    def recipe(self, *, force: bool = False) -> tuple[Recipe, dict[str, bytes]]:
        """Also returns the archives that the recipe copies, by their hashes. Blocks."""
        steps, archives = [], {}
        for step in self.steps:
            if isinstance(step, Copy):
                digest = hashlib.sha256(archive := step.archive()).hexdigest()
                archives[digest] = archive
                steps.append(Step("COPY", [".", step.directory, "root"], digest))
            else:
                steps.append(Step("RUN", [step, "root"]))
        recipe = Recipe(parent=BASE, steps=steps, start=self.start, ready=self.ready, force=force)
        return recipe, archives


def apt(*packages: str) -> str:
    """Debian keeps only the newest version of a package, so these are pinned by its release."""
    # A build's disk is flushed when its step ends, so dpkg need not flush each file.
    install = "apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io"
    return f"apt-get update --error-on=any && {install} {' '.join(packages)} && apt-get clean"
