"""The server's side of the gateway.

It gives each sandbox to one of the gateway's workers when the sandbox starts, takes it back when it
ends, and answers the workers' requests.
"""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Collection
from typing import Any

import msgspec
from sqlalchemy import Connection

from core.attachments.attachment import Attachment
from core.attachments.egress import audit, control, policy
from core.attachments.egress.judge import Judge
from core.attachments.egress.policy import OperatorRules, Policy
from core.attachments.egress.worker import Attached, Worker
from core.guest.agent import trust
from core.host import rpc, scheduler, uids
from core.host.periodic import Job, in_bulk
from core.machines.guest_kit import TRUST_COMMAND
from core.machines.machine import Machine
from core.model.clock import Clock
from core.model.errors import InvalidRequest, SpaceError
from core.model.sandbox import Sandbox
from core.model.settings import Settings
from core.model.states import State
from core.network.authority import Authority
from core.secrets import placeholders
from core.secrets.model import Audience, Filled
from core.secrets.store import Secrets
from core.storage.data_dir import DataDir

_ENOUGH_WORKERS = max(1, min(len(os.sched_getaffinity(0)) // 2, 16))
_MOST_EXPLAINED = 20
_DISTRUST_ADVICE = (
    "If it reported a certificate error, it does not trust the egress gateway, which terminates "
    f"TLS to check this host. Point the program at {trust.BUNDLE}, or for a JDK or a Python run "
    f"`sudo {TRUST_COMMAND} ITS_DIRECTORY`. If it pins certificates, the operator can list the "
    "host in --egress-tls-exempt."
)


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
        issue: Callable[[str, Collection[str]], Awaitable[dict[str, str]]],
        audit_log: audit.AuditLog,
        note: Callable[[str, str, str, int], None],
        count: Callable[[str, str, int, int], None],
    ) -> None:
        """`issue` gives a sandbox's identity tokens, by their names.

        The other callbacks take a team and a sandbox first. `note` then takes a message and a level
        for its log, and `count` its bytes out and in.
        """
        self._note, self._count = note, count
        self._settings, self._clock, self._audit = settings, clock, audit_log
        self._authority, self._secrets, self._issue = authority, secrets, issue
        self.recipe = authority.certificate
        self._operator = OperatorRules.of(settings)
        self._uid_owner, self._timeout = data.path / "gateway", settings.start_timeout
        self._most_workers = settings.gateway_workers or _ENOUGH_WORKERS
        self._workers: list[Worker] = []

    async def open(self) -> None:
        await asyncio.to_thread(uids.release, self._uid_owner)
        self._uid = await asyncio.to_thread(uids.claim, self._uid_owner)
        await self._add_worker().wait_until_up()

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._workers))
        await asyncio.to_thread(uids.release, self._uid_owner)
        await self._audit.close()

    def jobs(self) -> list[Job]:
        auditing = (in_bulk(self._audit.flush), 0.2), (in_bulk(self._prune_audit), 60)
        return [*auditing, (self._pass_on_the_pacing, 0.5)]

    async def reserve(self, team_id: str, requested: Policy | None, inherited: Any) -> Any:
        if requested:
            policy.check(requested)
        return msgspec.json.decode(msgspec.json.encode(requested or inherited or Policy()))

    def summary(self, kept: Any) -> Any:
        return policy.summary(msgspec.convert(kept, Policy))

    async def _pass_on_the_pacing(self) -> None:
        for worker in self._workers:
            worker.pace(set(scheduler.paced()))

    async def prepare(self, machine: Machine) -> str | None:
        try:
            async with asyncio.timeout(self._timeout / 5):
                await machine.agent.trust(self._authority.certificate)
        except (SpaceError, TimeoutError) as error:  # A full disk must not lock its owner out.
            return f"The gateway's certificate could not be installed: {str(error)[:200]!r}"
        return None

    async def attach(self, sandbox: Sandbox, machine: Machine) -> None:
        audience = Audience(sandbox.id, sandbox.team_id, sandbox.template_id)
        attached = Attached(audience, machine.network, Judge(policy.of(sandbox), self._operator))
        await min(self._workers, key=lambda w: (not w.is_up, len(w.attached))).attach(attached)
        # A worker takes memory, so the next is started only when it would be the next to be used.
        if len(self._workers) < self._most_workers and all(w.attached for w in self._workers):
            self._add_worker()

    async def update(self, sandbox: Sandbox) -> None:
        """Returns once connections that the new policy forbids are closed."""
        if worker := self._worker_of(sandbox.id):
            await worker.update(sandbox.id, Judge(policy.of(sandbox), self._operator))

    async def detach(self, sandbox_id: str) -> None:
        if worker := self._worker_of(sandbox_id):
            await worker.detach(sandbox_id)
            await self._audit.settle(sandbox_id)

    @staticmethod
    def note_lost_node(db: Connection, sandbox: Sandbox) -> None:
        if sandbox.state is State.RUNNING:
            audit.note_lost_node(db, sandbox.team_id, sandbox.id)

    async def _prune_audit(self) -> None:
        oldest = self._clock.now() - self._settings.audit_retention * 1000
        await self._audit.prune(oldest, self._settings.audit_max_records)

    def _add_worker(self) -> Worker:
        number, configuration = len(self._workers), control.Configure(self._operator, self._uid)
        worker = Worker(number, configuration, self._answer, self._audit, self._timeout)
        self._workers.append(worker)
        return worker

    def _worker_of(self, sandbox_id: str) -> Worker | None:
        return next((each for each in self._workers if sandbox_id in each.attached), None)

    async def _answer(self, worker: Worker, request: control.Request) -> object:
        match request:
            case control.Issue():
                await scheduler.take_turn_of(request.team_id)
                return await asyncio.to_thread(self._authority.issue, request.name)
            case control.Fill():
                if attached := worker.attached.get(request.sandbox_id):
                    await scheduler.take_turn_of(attached.audience.team_id)
                try:
                    return await self._fill(worker.attached.get(request.sandbox_id), request)
                except SpaceError as error:
                    raise rpc.Declined(error) from None
            case control.Audit():
                await scheduler.take_turn_of(scheduler.HOUSEKEEPING)
                for delivery in request.deliveries:
                    if attached := worker.attached.get(delivery.sandbox_id):
                        self._explain_distrust(attached, delivery)
                await self._audit.add(request.deliveries, worker.number)
                return None
            case control.Carried():
                for each in request.counts:
                    self._count(*each)
                return None
        raise rpc.Declined("that request is not the gateway's to make")

    def _explain_distrust(self, attached: Attached, delivery: control.Delivery) -> None:
        names = {each.name for each in delivery.decisions if each.rule == control.DISTRUST}
        for name in list(names - attached.distrusted)[: _MOST_EXPLAINED - len(attached.distrusted)]:
            attached.distrusted.add(name)
            message = f"A program gave up its TLS connection to {name}. {_DISTRUST_ADVICE}"
            self._note(delivery.team_id, delivery.sandbox_id, message, logging.WARNING)

    async def _fill(self, attached: Attached | None, request: control.Fill) -> Filled:
        """Uses the server's own copy of the rule, so the gateway cannot ask for other secrets."""
        rule = attached.judge.headers_for(request.host) if attached else {}
        if attached is None or not rule.keys() >= set(request.headers):
            raise InvalidRequest("the sandbox's rules have just changed")
        wanted = {name: rule[name] for name in request.headers}
        names = {name for text in wanted.values() for name in placeholders.token_names(text)}
        tokens = await self._issue(request.sandbox_id, names)
        return await self._secrets.fill(attached.audience, request.host, wanted, tokens)
