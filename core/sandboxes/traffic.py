"""The way in to a sandbox's agent and ports. Check a token before anything is woken."""

from typing import Protocol

from core.guest.client import Guest
from core.machines.machine import Machine
from core.machines.ports import Ports
from core.model.errors import SandboxGone
from core.model.states import State
from core.sandboxes.engine import Engine
from core.sandboxes.index import Reachable
from core.sandboxes.steps.context import Context


class Entrance(Protocol):
    """What serves envd and ports needs. In a data worker, a loan stands in for `Traffic`."""

    def reachable(self, sandbox_id: str) -> Reachable: ...

    async def all_reachable(self) -> list[tuple[str, str]]: ...

    async def guest(self, sandbox_id: str) -> Guest: ...

    async def ports(self, sandbox_id: str) -> Ports: ...


class Traffic:
    def __init__(self, ctx: Context, engine: Engine) -> None:
        self._ctx, self._engine = ctx, engine
        self._reachable = ctx.index.reachable

    def is_awake(self, sandbox_id: str) -> bool:
        return self._ctx.node.is_awake(sandbox_id)

    async def look_up(self, sandbox_id: str) -> None:
        """Call first where the index may lack a sandbox, as it does one that no node owns."""
        if self.is_awake(sandbox_id) or not (sandbox := await self._ctx.records.get(sandbox_id)):
            return
        self._ctx.ownership.check(sandbox)
        can_wake = sandbox.state is State.MOVING or sandbox.wakes_on_traffic
        if can_wake and sandbox_id not in self._reachable:
            self._ctx.note(sandbox)

    async def all_reachable(self) -> list[tuple[str, str]]:
        """Each sandbox's id, with its team's."""
        return [(each.id, each.team_id) for each in self._reachable.values()]

    def reachable(self, sandbox_id: str) -> Reachable:
        if sandbox := self._reachable.get(sandbox_id):
            return sandbox
        raise SandboxGone

    async def guest(self, sandbox_id: str) -> Guest:
        return (await self._awake(sandbox_id)).guest

    async def own_guest(self, team_id: str, sandbox_id: str) -> Guest:
        """For a caller who has shown the team's key."""
        await self._engine.get(team_id, sandbox_id)
        return (await self._awake(sandbox_id)).guest

    async def ports(self, sandbox_id: str) -> Ports:
        return (await self._awake(sandbox_id)).ports

    async def _awake(self, sandbox_id: str) -> Machine:
        if not self.is_awake(sandbox_id):
            await self._engine.wake(sandbox_id)
        return self._ctx.node.slot(sandbox_id).machine
