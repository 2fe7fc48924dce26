"""A sandbox as a worker has it, until the server recalls it."""

import contextlib
from collections.abc import Sequence

from core.guest.client import Guest
from core.guest.connection import IDLE_KEPT, Pool
from core.guest.tally import Tally
from core.host import rpc
from core.machines.machine import agent_pool
from core.machines.ports import Ports
from core.model.errors import Refusal, SandboxGone
from core.network.namespace import NetworkNamespace
from core.sandboxes.index import Reachable
from core.sandboxes.metrics import Sample
from space.workers import messages


class Loan:
    """It is the `Entrance` to that one sandbox."""

    def __init__(
        self,
        sandbox: Reachable,
        network: NetworkNamespace,
        tally: Tally,
        server: rpc.Peer,
        workers: int,
    ) -> None:
        self.sandbox, self._network, self._server = sandbox, network, server
        self.admits_requests = True
        self._pool, self._ports = agent_pool(network, tally), Ports(network, tally)
        self._pool.idle_kept = max(1, IDLE_KEPT // workers)
        self._guest = _LentGuest(self._pool, sandbox, server)

    def has_clients(self) -> bool:
        return not (self._pool.is_idle and self._ports.is_idle)

    def end(self, refusal: Refusal) -> None:
        self._pool.close(refusal)
        self._ports.close(refusal)
        self._pool.tally.close()
        self._network.close()

    def reachable(self, sandbox_id: str) -> Reachable:
        return self.sandbox

    async def all_reachable(self) -> list[tuple[str, str]]:
        return [(self.sandbox.id, self.sandbox.team_id)]

    async def guest(self, sandbox_id: str) -> Guest:
        return self._guest

    async def ports(self, sandbox_id: str) -> Ports:
        return self._ports

    async def measure(self, sandbox_id: str) -> Sample:
        try:
            sample: Sample = await self._server.call(messages.Measure(sandbox_id), Sample)
        except rpc.Declined:
            raise SandboxGone from None
        return sample


class _LentGuest(Guest):
    """What it would write to the sandbox's log, the server writes."""

    def __init__(self, pool: Pool, sandbox: Reachable, server: rpc.Peer) -> None:
        super().__init__(pool)
        self._sandbox, self._server = sandbox, server
        self.report, self.report_failure = self._note, self._note_failure

    async def collect_oom_kills(self) -> None:
        with contextlib.suppress(rpc.Declined):
            await self._server.call(messages.CollectOomKills(self._sandbox.id))

    def _note(self, message: str) -> None:
        self._server.tell(messages.Note(self._sandbox.team_id, self._sandbox.id, message))

    async def _note_failure(self, message: str, status: int | None, argv: Sequence[str]) -> None:
        who = self._sandbox.team_id, self._sandbox.id
        await self._server.call(messages.NoteFailure(*who, message, status, list(argv)))
