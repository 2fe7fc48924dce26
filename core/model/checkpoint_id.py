"""The name by which a checkpoint is known, wherever it is kept."""

import enum
from typing import NamedTuple


class CheckpointKind(enum.StrEnum):
    SUSPENDED = "suspended"  # Valid only while a record says "suspended", with that generation.
    BUILDS = "builds"  # The builds of templates, and snapshots.
    LAYERS = "layers"  # The build cache.
    FORKS = "forks"  # Kept only until the request that forks a sandbox has ended.


class CheckpointId(NamedTuple):
    kind: CheckpointKind
    name: str

    @classmethod
    def of_suspended(cls, sandbox_id: str, generation: int) -> "CheckpointId":
        name = f"{sandbox_id}.{generation}" if generation else sandbox_id
        return cls(CheckpointKind.SUSPENDED, name)
