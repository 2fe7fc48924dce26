"""The moments of a sandbox's life at which an attachment acts. By default it does nothing."""

from collections.abc import Mapping
from typing import Any, Literal

from sqlalchemy import Connection

from core.host.periodic import Job
from core.machines.machine import Machine
from core.model.sandbox import Sandbox

Heir = Literal["fork", "snapshot"]


class Attachment:
    name: str  # Its key in the `attachments` of a request and of a record.
    env: Mapping[str, str] = {}  # Variables that it gives every sandbox.
    recipe = ""  # All that decides what `prepare` does. A boot checkpoint may keep the result.

    async def open(self) -> None:
        """The server is starting, and has yet to adopt the sandboxes that are running."""

    async def close(self) -> None:
        """The server is stopping. Sandboxes run on."""

    def jobs(self) -> list[Job]:
        return []

    async def reserve(self, team_id: str, requested: Any, inherited: Any) -> Any:
        """Checks a request before anything starts. Returns the JSON for the record to keep."""

    def inherit(self, kept: Any, heir: Heir) -> Any:
        """What a fork or a snapshot carries of that JSON."""
        return kept

    def summary(self, kept: Any) -> Any:
        """What the event of an update says of that JSON. It must be short, and hold no secret."""

    async def fetch(self, sandbox: Sandbox) -> None:
        """The sandbox is about to start on this host. Raises `Elsewhere` if it cannot."""

    async def prepare(self, machine: Machine) -> str | None:
        """A machine has started, perhaps for the warm pool. Returns a warning if this failed."""

    async def attach(self, sandbox: Sandbox, machine: Machine) -> None:
        """Called before the user's processes run, and again when a new server adopts them."""

    async def update(self, sandbox: Sandbox) -> None:
        """The record of a running sandbox now keeps something else."""

    async def flush(self, sandbox_id: str) -> None:
        """The sandbox is frozen for a pause or a move, which promises that its writes are safe."""

    async def detach(self, sandbox_id: str) -> None:
        """The machine is going. This may be repeated, or come without an `attach`."""

    async def stored(self, team_id: str | None) -> list[tuple[str, int]]:
        """The bytes that it keeps for one team or for each, which count in quotas and usage."""
        return []

    @staticmethod
    def note_lost_node(db: Connection, sandbox: Sandbox) -> None:
        """Runs on an API replica, in the transaction that gives up on the sandbox's node."""
