"""A data worker's process. It ends with its server."""

import asyncio
import contextlib
import functools
import os
import pickle
import signal
import socket
import sys

import uvloop
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from core.admin.keys import open_credentials
from core.guest.tally import Tally
from core.host import linux, logs, periodic, rpc, scheduler
from core.model.clock import Clock
from core.network.namespace import NetworkNamespace
from core.sandboxes.index import Reachable
from core.storage.database import Database
from core.teams import budget
from core.teams.credentials import Credentials
from core.teams.keyring import KMS_INTERVAL
from core.web import access
from e2b_compat.ingress.services import Services
from space import links, port, records, tls
from space.app import DataPlane, addressee
from space.workers import forwarding, messages, sockets
from space.workers.loan import Loan


class _Worker:
    _server: rpc.Peer

    def __init__(self, start: messages.Start, credentials: Credentials) -> None:
        self._start, self._credentials = start, credentials
        channels = (socket.socket(fileno=each) for each in start.descriptors)
        self._messages, self._lent, self._connections = channels
        self._loans: dict[str, Loan] = {}
        self._services = Services()

    async def run(self) -> None:
        start, keyring = self._start, self._credentials.keyring
        jobs = [(keyring.consult_kms, KMS_INTERVAL), *self._credentials.jobs(), *budget.jobs()]
        if start.node_id:
            await (identity := links.Identity(start.settings, keyring, start.node_id)).follow()
            jobs.append((identity.follow, 1))
            greet: tls.Greet = functools.partial(tls.greet_strictly, identity.context)
        else:
            greet = tls.greeter(await asyncio.to_thread(tls.context_for, start.settings, start.url))
        self._server = await rpc.Peer.on(self._messages, messages.ToWorker, self._answer)
        listening = asyncio.create_task(self._server.run())
        listening.add_done_callback(lambda _: os._exit(0))
        connections, signals = sockets.received(self._connections), port.Signals()
        async with periodic.running(*jobs), port.serving(self, connections, greet, messages.GRACE):
            self._server.tell(messages.Ready())
            await signals.next()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        own_scope = links.as_the_client_sent_it(scope) if self._start.node_id else scope
        guest_port, sandbox_id = addressee(request := Request(own_scope, receive))
        access.begin_as_a_stranger(request)
        scheduler.act_for(forwarding.unpaced(scheduler.team()))
        if sandbox_id and (loan := await self._borrow(sandbox_id)):
            access.begin_as_a_stranger(request)
            plane = DataPlane(loan, self._credentials, loan.measure, self._services)
            await plane.serve(request, send, guest_port, sandbox_id)
            return
        ours, theirs = socket.socketpair()
        with theirs:
            while not sockets.give(self._connections, theirs):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        await forwarding.forward(ours, scope, receive, send)

    async def _borrow(self, sandbox_id: str) -> Loan | None:
        """Returns None if the request is for the server to serve."""
        if not (sandbox_id in self._loans and self._loans[sandbox_id].admits_requests):
            await self._server.call(messages.Borrow(sandbox_id))
        if not ((loan := self._loans.get(sandbox_id)) and loan.admits_requests):
            return None
        team = self._credentials.teams.get(loan.sandbox.team_id)
        if team is None or team.quota.requests is not None:  # One process must count those.
            return None
        # The server may know already that the key is back.
        return None if self._credentials.keyring.withdrawal(team.id) else loan

    async def _answer(self, request: messages.ToWorker) -> bool:
        match request:
            case messages.Lend(sandbox):
                self._take(sandbox)
            case messages.Recall(sandbox_id, refusal) if loan := self._loans.get(sandbox_id):
                loan.admits_requests = False
                if refusal:
                    self._loans.pop(sandbox_id).end(refusal)
                return loan.has_clients()
            case messages.Pace(teams):
                scheduler.pace(teams)
        return False

    def _take(self, sandbox: Reachable) -> None:
        _, descriptors, _, _ = socket.recv_fds(self._lent, 1, 2)
        with contextlib.ExitStack() as received:
            for descriptor in descriptors:
                received.callback(os.close, descriptor)
            if loan := self._loans.get(sandbox.id):
                loan.admits_requests = True
            else:
                network = NetworkNamespace(f"/proc/self/fd/{descriptors[0]}")
                tally = Tally(os.dup(descriptors[1]), self._start.number)
                self._loans[sandbox.id] = Loan(
                    sandbox, network, tally, self._server, self._start.workers
                )


async def _run(start: messages.Start, database: Database) -> None:
    scheduler.install()
    await _Worker(start, await open_credentials(start.settings, database, Clock())).run()


def main() -> None:
    linux.signal_at_parents_end(signal.SIGKILL)  # The next server could not recall its loans.
    start: messages.Start = pickle.load(sys.stdin.buffer)
    logs.set_up(start.log_form)
    with contextlib.closing(records.open_database(start.settings)) as database:
        uvloop.run(_run(start, database))
