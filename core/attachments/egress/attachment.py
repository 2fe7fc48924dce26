"""Connects a sandbox to the gateway when it starts, and disconnects it when it ends."""

import asyncio
from typing import Any

import msgspec
from sqlalchemy import Connection

from core.attachments.attachment import Attachment
from core.attachments.egress import audit, policy
from core.attachments.egress.policy import Policy
from core.attachments.egress.supervisor import Supervisor
from core.guest.agent import trust
from core.host.periodic import Job
from core.machines.machine import Machine
from core.model.clock import Clock
from core.model.errors import SpaceError
from core.model.sandbox import Sandbox
from core.model.settings import Settings
from core.model.states import State
from core.network.authority import Authority
from core.secrets.model import Audience
from core.secrets.store import Secrets
from core.storage.data_dir import DataDir


class Egress(Attachment):
    name = policy.ATTACHMENT
    env = trust.ENV

    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        data: DataDir,
        authority: Authority,
        secrets: Secrets,
        log: audit.AuditLog,
    ) -> None:
        self._settings, self._clock, self._audit = settings, clock, log
        rules = policy.OperatorRules(
            settings.egress_private_allow,
            settings.egress_ceiling,
            settings.egress_tls_exempt,
            settings.egress_proxy,
            settings.egress_max_connections,
        )
        uid_owner, timeout = data.path / "gateway", settings.start_timeout
        self._gateway = Supervisor(rules, authority, secrets, log, uid_owner, timeout)

    async def open(self) -> None:
        await self._gateway.open()

    async def close(self) -> None:
        await self._gateway.close()
        await self._audit.close()

    def jobs(self) -> list[Job]:
        return [(self._audit.flush, 0.2), (self._prune_audit, 60)]

    async def reserve(self, team_id: str, requested: Policy | None, inherited: Any) -> Any:
        if requested:
            policy.check(requested)
        return msgspec.json.decode(msgspec.json.encode(requested or inherited or Policy()))

    async def prepare(self, machine: Machine) -> str | None:
        try:
            async with asyncio.timeout(self._settings.start_timeout / 5):
                await machine.agent.trust(self._gateway.authority.certificate)
        except (SpaceError, TimeoutError) as error:  # A full disk must not lock its owner out.
            return f"The gateway's certificate could not be installed: {str(error)[:200]!r}"
        return None

    async def attach(self, sandbox: Sandbox, machine: Machine) -> None:
        audience = Audience(sandbox.id, sandbox.team_id, sandbox.template_id)
        await self._gateway.attach(audience, machine.network, policy.of(sandbox))

    async def update(self, sandbox: Sandbox) -> None:
        await self._gateway.update(sandbox.id, policy.of(sandbox))

    async def detach(self, sandbox_id: str) -> None:
        await self._gateway.detach(sandbox_id)

    @staticmethod
    def note_lost_node(db: Connection, sandbox: Sandbox) -> None:
        if sandbox.state is State.RUNNING:
            audit.note_lost_node(db, sandbox.team_id, sandbox.id)

    async def _prune_audit(self) -> None:
        oldest = self._clock.now() - self._settings.audit_retention * 1000
        await self._audit.prune(oldest, self._settings.audit_max_records)
