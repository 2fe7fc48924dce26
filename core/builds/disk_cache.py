"""Keeps the disk of each public template in the machine's cache, beside `base`.

Another server on the machine, such as that of `space run`, then has nothing to install. The disk is
copied block by block: the host never looks inside it. Every method blocks.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from core.builds.build_sandbox import SCRIPTS
from core.builds.layers import key_of
from core.builds.recipe import Step
from core.host import files
from core.host.cache import Artifact, Cache, Entry
from core.machines.checkpoints.checkpoint import DISK, Checkpoint
from core.model.settings import Settings
from core.storage import pack
from core.storage.store import Store

_PACK = "disk.pack"
_LINKS = "links.json"  # The names under which the checkpoint links to the image of `base`.
_ROOM = 2**28  # The store must have this much left at each stage of a copy.


class DiskCache:
    def __init__(self, settings: Settings, runtime: str, base: Artifact) -> None:
        self._directory, self._base = settings.cache_dir, base
        self._setting = [runtime, base.digest, settings.disk + settings.max_template_size]
        self._is_wanted = settings.role == "all"  # A cluster has its templates in the bucket.

    def key(self, steps: Sequence[Step]) -> str:
        return key_of(self._setting, SCRIPTS["copy"], steps)

    def find(self, name: str, steps: Sequence[Step]) -> Entry | None:
        return Cache(self._directory).find(f"template-{name}", [self.key(steps)])

    def keep(self, name: str, steps: Sequence[Step], layer: Path, store: Store) -> None:
        def write(directory: Path) -> None:
            links = list(Checkpoint.read(layer).manifest.files)
            (directory / _LINKS).write_text(json.dumps(links))
            with (directory / _PACK).open("wb") as sink:
                pack.write([self._disk(layer, links, store)], sink)

        if self._is_wanted:
            Cache(self._directory, refresh=True).entry(f"template-{name}", [self.key(steps)], write)

    def restore(self, entry: Entry, layer: Path, store: Store) -> None:
        def make_room() -> None:
            store.room.grow()
            store.room.require(_ROOM, "the next part of the template")

        links = json.loads((entry.path / _LINKS).read_bytes())
        with (entry.path / _PACK).open("rb") as source, files.staged_directory(layer) as stage:
            pack.read(source, [self._disk(stage, links, store)], make_room)
            Checkpoint.create(stage, dict.fromkeys(links, store.keep(self._base)))

    def _disk(self, checkpoint: Path, links: list[str], store: Store) -> pack.Part:
        """A disk either lies over the image of `base`, or began as a copy of it."""
        return pack.Part(checkpoint / DISK, None if links else store.keep(self._base))
