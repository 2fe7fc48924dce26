"""The interface that the lifecycle needs from each way of running sandboxes."""

from typing import Protocol

from core.machines.allocation import Allocation
from core.machines.checkpoints.checkpoint import Checkpoint, Manifest
from core.machines.machine import Machine
from core.model.sandbox import Size
from core.network.namespace import NetworkNamespace
from core.templates.model import Template


class Runtime(Protocol):
    saves_memory: bool  # If not, its checkpoints hold only files.
    recipe: list[str]  # Everything besides the disk that determines its memory images.

    async def prepare(self, template: Template, size: Size) -> Checkpoint:
        """Returns the checkpoint that such sandboxes start from. The first call is slow."""

    def lay_out(self, allocation: Allocation) -> NetworkNamespace:
        """Makes the allocation's cgroup, user ids and network, unless it has them. Blocks."""

    async def launch(self, allocation: Allocation, manifest: Manifest, size: Size) -> Machine:
        """Starts what the allocation holds, and returns once its agent answers."""

    def find(self, allocation: Allocation) -> Machine | None:
        """Returns the machine that an earlier server left running in the allocation. Blocks."""
