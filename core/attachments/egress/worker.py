"""One of the gateway's processes, as the server sees it. It is started again whenever it ends."""

import asyncio
import contextlib
import contextvars
import dataclasses
import functools
import os
import socket
import subprocess
from collections.abc import Awaitable, Callable
from typing import BinaryIO

from core.attachments.egress import control, spill
from core.attachments.egress.audit import AuditLog
from core.attachments.egress.judge import Judge
from core.host import logs, periodic, precedence, programs, rpc
from core.model.errors import HostError
from core.network import link
from core.network.namespace import NetworkNamespace
from core.network.streams import cancel_all
from core.secrets.model import Audience

_EXIT_TIMEOUT = 5.0  # Seconds that the process gets to write its spill file before it is killed.
# It gets these variables of the server's environment, and must get no others.
_INHERITED = ("SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH")
# With a pod's search domains, each lookup would be several, and could find a cluster's service.
_NO_SEARCH = {"LOCALDOMAIN": "."}


@dataclasses.dataclass
class Attached:
    audience: Audience
    network: NetworkNamespace
    judge: Judge
    distrusted: set[str | None] = dataclasses.field(default_factory=set)  # Names, once explained.


class Worker:
    def __init__(
        self,
        number: int,
        configuration: control.Configure,
        answer: Callable[["Worker", control.Request], Awaitable[object]],
        audit_log: AuditLog,
        timeout: float,
    ) -> None:
        """Starts the process. `answer` serves its requests."""
        self.number, self._configuration, self._answer = number, configuration, answer
        self._audit, self._timeout = audit_log, timeout
        self.attached: dict[str, Attached] = {}
        # The team of each sandbox for which the process may still hold audit records.
        self._served: dict[str, str] = {}
        self._peer: rpc.Peer | None = None
        self._descriptors: socket.socket | None = None
        self._paces = False
        self._up = asyncio.Event()
        self._reaping: asyncio.Task[int] | None = None
        # It outlasts the request that started it, so it must not act for that request's team.
        running = periodic.keep_running("The egress gateway", self._run)
        self._task = asyncio.create_task(running, context=contextvars.Context())

    @property
    def is_up(self) -> bool:
        return self._up.is_set()

    async def wait_until_up(self) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                while not self.is_up:
                    await self._up.wait()
        except TimeoutError:
            raise HostError("The egress gateway does not start. Its errors are above.") from None

    async def close(self) -> None:
        await cancel_all([self._task])
        if self._reaping:
            await asyncio.gather(self._reaping, return_exceptions=True)

    async def attach(self, attached: Attached) -> None:
        await self.wait_until_up()
        self.attached[attached.audience.sandbox_id] = attached
        await self._send_sandbox(attached)

    async def update(self, sandbox_id: str, judge: Judge) -> None:
        self.attached[sandbox_id].judge = judge
        await self._tell(control.Update(sandbox_id, judge.policy))

    def pace(self, teams: set[str]) -> None:
        if self._peer and (teams or self._paces):
            self._peer.tell(control.Pace(teams))
            self._paces = bool(teams)

    async def detach(self, sandbox_id: str) -> None:
        del self.attached[sandbox_id]
        if await self._tell(control.Detach(sandbox_id)):
            self._served.pop(sandbox_id, None)

    async def _send_sandbox(self, attached: Attached) -> None:
        assert self._descriptors
        with contextlib.ExitStack() as ours, contextlib.suppress(ConnectionError):
            with attached.network.entered():
                sockets = [ours.enter_context(each) for each in link.open_gateway_sockets()]
            socket.send_fds(self._descriptors, [b"."], [each.fileno() for each in sockets])
        sandbox_id, team_id = attached.audience.sandbox_id, attached.audience.team_id
        self._served[sandbox_id] = team_id
        await self._tell(control.Attach(sandbox_id, team_id, attached.judge.policy))

    async def _tell(self, request: control.Request) -> bool | None:
        """Sends a request. If it fails, the process is restarted and sent the current state."""
        if peer := self._peer:
            try:
                async with asyncio.timeout(self._timeout):
                    return bool(await peer.call(request, bool | None))
            except (OSError, rpc.Declined):
                peer.close()
        return None

    async def _run(self) -> int:
        messages, their_messages = socket.socketpair()
        descriptors, their_descriptors = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with messages, descriptors:
            with (
                their_messages,
                their_descriptors,
                await asyncio.to_thread(spill.create, self._audit.spill_file(self.number)) as file,
            ):
                process = await asyncio.to_thread(_spawn, their_messages, their_descriptors, file)
            try:
                descriptors.setblocking(False)
                answer = functools.partial(self._answer, self)
                peer = await rpc.Peer.on(messages.dup(), control.Request, answer)
                self._peer, self._descriptors = peer, descriptors
                async with asyncio.TaskGroup() as tasks:
                    configuring = tasks.create_task(self._configure())
                    with precedence.enrolling(process.pid):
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
        await self._audit.recover_spill(self.number, served)
        return status

    async def _configure(self) -> None:
        await self._tell(self._configuration)
        for sandbox_id in list(self.attached):
            if attached := self.attached.get(sandbox_id):
                await self._send_sandbox(attached)
        self._up.set()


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
