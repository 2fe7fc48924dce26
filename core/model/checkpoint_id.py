"""The name by which a checkpoint is known, wherever it is kept."""

import enum
from typing import NamedTuple


class CheckpointKind(enum.StrEnum):
    SUSPENDED = "suspended"  # Counts only while a record says "suspended", with that generation.
    BUILDS = "builds"  # Of templates, and snapshots.
    LAYERS = "layers"  # The build cache.
    FORKS = "forks"  # For as long as one request takes.


class CheckpointId(NamedTuple):
    shelf: CheckpointKind
    name: str

    @classmethod
    def of_suspended(cls, sandbox_id: str, generation: int) -> "CheckpointId":
        return cls(
            CheckpointKind.SUSPENDED, f"{sandbox_id}.{generation}" if generation else sandbox_id
        )
