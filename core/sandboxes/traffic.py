"""The way in to a sandbox's agent and ports. A token is checked before anything is woken."""

from collections.abc import Collection

from core.guest.client import Guest
from core.machines.ports import Ports
from core.model.errors import Elsewhere, SandboxGone, Unauthorized
from core.model.sandbox import Reachable
from core.model.states import State
from core.model.tokens import matches
from core.sandboxes.engine import Engine


class Traffic:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._node = engine.node
        self._roster = engine.transitions.roster
        self._reachable = self._roster.reachable

    async def look_up(self, sandbox_id: str) -> None:
        """For a node, before any other call: the roster does not have what no node owns."""
        do = self._engine.transitions
        if sandbox_id in self._node.awake or not (sandbox := await do.records.get(sandbox_id)):
            return
        if do.records.is_elsewhere(sandbox):
            raise Elsewhere("the sandbox is on another node")
        can_wake = sandbox.state is State.MOVING or sandbox.wakes_on_traffic
        if can_wake and sandbox_id not in self._reachable:
            do.note(sandbox)

    def all_reachable(self) -> Collection[Reachable]:
        return self._reachable.values()

    def reachable(self, sandbox_id: str) -> Reachable:
        if sandbox := self._reachable.get(sandbox_id):
            return sandbox
        raise SandboxGone

    def holder_of(self, access_token: str) -> str:
        if sandbox_id := self._roster.holder_of(access_token):
            return sandbox_id
        raise SandboxGone

    async def guest(self, sandbox_id: str, token: str) -> Guest:
        if not matches(token, self.reachable(sandbox_id).tokens.access):
            raise Unauthorized("unauthorized access: the sandbox's token is missing or wrong")
        await self._wake(sandbox_id)
        return self._node.guest(sandbox_id)

    async def own_guest(self, team_id: str, sandbox_id: str) -> Guest:
        """For a caller who has shown the team's key."""
        await self._engine.get(team_id, sandbox_id)
        await self._wake(sandbox_id)
        return self._node.guest(sandbox_id)

    async def ports(self, sandbox_id: str) -> Ports:
        """The caller has checked any traffic token."""
        await self._wake(sandbox_id)
        return self._node.ports(sandbox_id)

    async def _wake(self, sandbox_id: str) -> None:
        if sandbox_id not in self._node.awake:
            await self._engine.wake(sandbox_id)
