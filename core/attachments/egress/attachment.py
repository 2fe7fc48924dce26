"""The server's side of the gateway.

It runs the gateway's process, restarts it if it ends, and answers its requests. It connects each
sandbox to the gateway when that starts, and disconnects it when it ends.
"""

import asyncio
import contextlib
import dataclasses
import logging
import os
import socket
import subprocess
from collections.abc import Awaitable, Callable, Collection
from typing import Any, BinaryIO

import msgspec
from sqlalchemy import Connection

from core.attachments.attachment import Attachment
from core.attachments.egress import audit, control, policy, spill
from core.attachments.egress.judge import Judge
from core.attachments.egress.policy import OperatorRules, Policy
from core.guest.agent import trust
from core.host import logs, programs, scheduler, uids
from core.host.periodic import Job, in_bulk
from core.machines.guest_kit import TRUST_COMMAND
from core.machines.machine import Machine
from core.model.clock import Clock
from core.model.errors import HostError, InvalidRequest, SpaceError
from core.model.sandbox import Sandbox
from core.model.settings import Settings
from core.model.states import State
from core.network import link
from core.network.authority import Authority
from core.network.namespace import NetworkNamespace
from core.network.streams import cancel_all
from core.secrets import placeholders
from core.secrets.model import Audience, Filled
from core.secrets.store import Secrets
from core.storage.data_dir import DataDir

log = logging.getLogger(__name__)

_MAX_BACKOFF = 10.0
_EXIT_TIMEOUT = 5.0  # Seconds that the gateway gets to write its spill file before it is killed.
# The gateway gets these variables of the server's environment, and must get no others.
_INHERITED = ("SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH")
# With a pod's search domains, each lookup would be several, and could find a cluster's service.
_NO_SEARCH = {"LOCALDOMAIN": "."}
_MOST_EXPLAINED = 20
_DISTRUST_ADVICE = (
    "If it reported a certificate error, it does not trust the egress gateway, which terminates "
    f"TLS to check this host. Point the program at {trust.BUNDLE}, or for a JDK or a Python run "
    f"`sudo {TRUST_COMMAND} ITS_DIRECTORY`. If it pins certificates, the operator can list the "
    "host in --egress-tls-exempt."
)


@dataclasses.dataclass
class _Attached:
    audience: Audience
    network: NetworkNamespace
    judge: Judge
    distrusted: set[str | None] = dataclasses.field(default_factory=set)  # Names, once explained.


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
        self._operator = OperatorRules.of(settings)
        self._uid_owner, self._timeout = data.path / "gateway", settings.start_timeout
        self._attached: dict[str, _Attached] = {}
        # The team of each sandbox for which the gateway may still hold audit records.
        self._served: dict[str, str] = {}
        self._peer: control.Peer | None = None
        self._descriptors: socket.socket | None = None
        self._up = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._reaping: asyncio.Task[int] | None = None

    async def open(self) -> None:
        await asyncio.to_thread(uids.release, self._uid_owner)
        uid = await asyncio.to_thread(uids.claim, self._uid_owner)
        self._task = asyncio.create_task(self._keep_running(uid))
        await self._wait_until_up()

    async def close(self) -> None:
        if self._task:
            await cancel_all([self._task])
        if self._reaping:
            await asyncio.gather(self._reaping, return_exceptions=True)
        await asyncio.to_thread(uids.release, self._uid_owner)
        await self._audit.close()

    def jobs(self) -> list[Job]:
        return [(in_bulk(self._audit.flush), 0.2), (in_bulk(self._prune_audit), 60)]

    async def reserve(self, team_id: str, requested: Policy | None, inherited: Any) -> Any:
        if requested:
            policy.check(requested)
        return msgspec.json.decode(msgspec.json.encode(requested or inherited or Policy()))

    def summary(self, kept: Any) -> Any:
        return policy.summary(msgspec.convert(kept, Policy))

    async def prepare(self, machine: Machine) -> str | None:
        try:
            async with asyncio.timeout(self._timeout / 5):
                await machine.agent.trust(self._authority.certificate)
        except (SpaceError, TimeoutError) as error:  # A full disk must not lock its owner out.
            return f"The gateway's certificate could not be installed: {str(error)[:200]!r}"
        return None

    async def attach(self, sandbox: Sandbox, machine: Machine) -> None:
        audience = Audience(sandbox.id, sandbox.team_id, sandbox.template_id)
        attached = _Attached(audience, machine.network, Judge(policy.of(sandbox), self._operator))
        await self._wait_until_up()
        self._attached[sandbox.id] = attached
        await self._send_sandbox(attached)

    async def update(self, sandbox: Sandbox) -> None:
        """Returns once connections that the new policy forbids are closed."""
        if attached := self._attached.get(sandbox.id):
            attached.judge = Judge(policy.of(sandbox), self._operator)
            await self._tell(control.Update(sandbox.id, attached.judge.policy))

    async def detach(self, sandbox_id: str) -> None:
        if self._attached.pop(sandbox_id, None):
            if await self._tell(control.Detach(sandbox_id)):
                self._served.pop(sandbox_id, None)
            await self._audit.settle(sandbox_id)

    @staticmethod
    def note_lost_node(db: Connection, sandbox: Sandbox) -> None:
        if sandbox.state is State.RUNNING:
            audit.note_lost_node(db, sandbox.team_id, sandbox.id)

    async def _prune_audit(self) -> None:
        oldest = self._clock.now() - self._settings.audit_retention * 1000
        await self._audit.prune(oldest, self._settings.audit_max_records)

    async def _wait_until_up(self) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                while not self._up.is_set():
                    await self._up.wait()
        except TimeoutError:
            raise HostError("The egress gateway does not start. Its errors are above.") from None

    async def _send_sandbox(self, attached: _Attached) -> None:
        assert self._descriptors
        with contextlib.ExitStack() as ours, contextlib.suppress(ConnectionError):
            with attached.network.entered():
                sockets = [ours.enter_context(each) for each in link.open_gateway_sockets()]
            socket.send_fds(self._descriptors, [b"."], [each.fileno() for each in sockets])
        sandbox_id, team_id = attached.audience.sandbox_id, attached.audience.team_id
        self._served[sandbox_id] = team_id
        await self._tell(control.Attach(sandbox_id, team_id, attached.judge.policy))

    async def _tell(self, request: control.Request) -> bool | None:
        """Sends a request. If it fails, the gateway is restarted and sent the current state."""
        if peer := self._peer:
            try:
                async with asyncio.timeout(self._timeout):
                    return bool(await peer.call(request, bool | None))
            except (OSError, control.Declined):
                peer.close()
        return None

    async def _keep_running(self, uid: int) -> None:
        loop, backoff = asyncio.get_running_loop(), 0.1
        while True:
            started = loop.time()
            try:
                status = await self._run_gateway(uid)
                log.warning("The egress gateway ended with status %d. Starting another.", status)
            except Exception:
                log.exception("Running the egress gateway failed. Trying again.")
            backoff = 0.1 if loop.time() - started > 60 else min(backoff * 2, _MAX_BACKOFF)
            await asyncio.sleep(backoff)

    async def _run_gateway(self, uid: int) -> int:
        messages, their_messages = socket.socketpair()
        descriptors, their_descriptors = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with messages, descriptors:
            with (
                their_messages,
                their_descriptors,
                await asyncio.to_thread(spill.create, self._audit.spill_file) as file,
            ):
                process = await asyncio.to_thread(_spawn, their_messages, their_descriptors, file)
            try:
                descriptors.setblocking(False)
                peer = await control.Peer.on(messages.dup(), self._answer)
                self._peer, self._descriptors = peer, descriptors
                async with asyncio.TaskGroup() as tasks:
                    configuring = tasks.create_task(self._configure(uid))
                    await peer.run()
                    configuring.cancel()
            finally:
                self._up.clear()
                self._peer = None
                with contextlib.suppress(OSError):
                    messages.shutdown(socket.SHUT_RDWR)
                self._reaping = asyncio.create_task(self._reap(process))
                status = await asyncio.shield(self._reaping)
        return status

    async def _reap(self, process: subprocess.Popen[bytes]) -> int:
        with contextlib.suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(process.wait, _EXIT_TIMEOUT)
        process.kill()
        status = await asyncio.to_thread(process.wait)
        served, self._served = self._served, {}
        await self._audit.recover_spill(served)
        return status

    async def _configure(self, uid: int) -> None:
        await self._tell(control.Configure(self._operator, uid))
        for sandbox_id in list(self._attached):
            if attached := self._attached.get(sandbox_id):
                await self._send_sandbox(attached)
        self._up.set()

    async def _answer(self, request: control.Request) -> object:
        match request:
            case control.Issue():
                return await asyncio.to_thread(self._authority.issue, request.name)
            case control.Fill():
                try:
                    return await self._fill(request)
                except SpaceError as error:
                    raise control.Declined(error) from None
            case control.Audit():
                scheduler.act_for(scheduler.HOUSEKEEPING)
                await scheduler.take_turn()
                for delivery in request.deliveries:
                    self._explain_distrust(delivery)
                await self._audit.add(request.deliveries)
                return None
            case control.Carried():
                for each in request.counts:
                    self._count(*each)
                return None
        raise control.Declined("that request is not the gateway's to make")

    def _explain_distrust(self, delivery: control.Delivery) -> None:
        if (attached := self._attached.get(delivery.sandbox_id)) is None:
            return
        names = {each.name for each in delivery.decisions if each.rule == control.DISTRUST}
        for name in list(names - attached.distrusted)[: _MOST_EXPLAINED - len(attached.distrusted)]:
            attached.distrusted.add(name)
            message = f"A program gave up its TLS connection to {name}. {_DISTRUST_ADVICE}"
            self._note(delivery.team_id, delivery.sandbox_id, message, logging.WARNING)

    async def _fill(self, request: control.Fill) -> Filled:
        """Uses the server's own copy of the rule, so the gateway cannot ask for other secrets."""
        attached = self._attached.get(request.sandbox_id)
        rule = attached.judge.headers_for(request.host) if attached else {}
        if attached is None or not rule.keys() >= set(request.headers):
            raise InvalidRequest("the sandbox's rules have just changed")
        wanted = {name: rule[name] for name in request.headers}
        names = {name for text in wanted.values() for name in placeholders.token_names(text)}
        tokens = await self._issue(request.sandbox_id, names)
        return await self._secrets.fill(attached.audience, request.host, wanted, tokens)


def _spawn(*channels: socket.socket | BinaryIO) -> subprocess.Popen[bytes]:
    descriptors = [channel.fileno() for channel in channels]
    arguments = [logs.form_in_use(), *map(str, descriptors)]
    return subprocess.Popen(
        [*programs.python_command("core.attachments.egress.gateway.main"), *arguments],
        stdin=subprocess.DEVNULL,
        pass_fds=descriptors,
        env={name: os.environ[name] for name in _INHERITED if name in os.environ} | _NO_SEARCH,
        cwd="/",
        start_new_session=True,
    )
