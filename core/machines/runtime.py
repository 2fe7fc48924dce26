"""What the lifecycle asks of a way to run sandboxes."""

from typing import Protocol

from core.machines.allocation import Allocation
from core.machines.checkpoints.checkpoint import Checkpoint, Manifest
from core.machines.machine import Machine
from core.model.sandbox import Size
from core.network.namespace import NetworkNamespace
from core.templates.model import Template


class Runtime(Protocol):
    saves_memory: bool  # Otherwise its checkpoints hold files alone.
    recipe: list[str]  # All that goes into a memory image that it makes, but for the disk.

    async def prepare(self, template: Template, size: Size) -> Checkpoint:
        """What sandboxes of this template and size start from. Slow the first time."""

    def lay_out(self, allocation: Allocation) -> NetworkNamespace:
        """Makes its cgroup, user ids and network, unless it has them. Blocks."""

    async def launch(self, allocation: Allocation, manifest: Manifest, size: Size) -> Machine:
        """Starts what the allocation holds, and returns once its agent answers."""

    def find(self, allocation: Allocation) -> Machine | None:
        """The sandbox that an earlier server left running in `footprint`. Blocks."""
