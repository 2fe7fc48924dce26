"""Runs the data workers, deals connections to them, and lends them sandboxes."""

import asyncio
import collections
import contextlib
import contextvars
import functools
import os
import pickle
import socket
import subprocess
from collections.abc import AsyncIterator, Awaitable, Coroutine
from typing import Any, TypeVar

from starlette.types import ASGIApp

from core.host import logs, periodic, precedence, programs, rpc, scheduler
from core.model.errors import HostError, Refusal, SpaceError
from core.model.settings import Settings
from core.network.streams import cancel_all
from core.sandboxes.journal import Journal, Kind
from core.sandboxes.metrics import Metrics
from core.sandboxes.node import Node
from core.sandboxes.traffic import Traffic
from space import port, tls
from space.parts import Parts
from space.workers import forwarding, messages, sockets

T = TypeVar("T")

_CORES_FOR_EACH, _MOST_BY_DEFAULT = 4, 8
_PATIENCE = 10  # Seconds for a worker to obey, after which it is killed.


def count_for(settings: Settings, cores: int) -> int:
    """One worker would add a step to every request, and no core."""
    if settings.data_workers is not None:
        return settings.data_workers
    return min(cores // _CORES_FOR_EACH, _MOST_BY_DEFAULT) if cores >= 2 * _CORES_FOR_EACH else 0


@contextlib.asynccontextmanager
async def serving(
    app: ASGIApp, parts: Parts, listener: socket.socket, greet: tls.Greet, node_id: str | None
) -> AsyncIterator[None]:
    """Serves the port. The server keeps a connection itself only if no worker can take it."""
    settings = parts(Settings)
    url = port.client_url(settings, listener.getsockname()[:2])
    count = count_for(settings, len(os.sched_getaffinity(0)))
    start = messages.Start(settings, url, node_id, logs.form_in_use(), count, 0, [])
    workers = _Workers(app, parts, start)
    async with (
        workers.running(count),
        port.serving(app, port.accepted(listener), functools.partial(workers.deal, greet)),
    ):
        yield


class _Workers:
    def __init__(self, app: ASGIApp, parts: Parts, start: messages.Start) -> None:
        self._app, self._parts, self._start = app, parts, start
        self._ready: collections.deque[_Worker] = collections.deque()
        self._more_are_ready = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()

    @contextlib.asynccontextmanager
    async def running(self, count: int) -> AsyncIterator[None]:
        runs = (functools.partial(self._run_one, number) for number in range(1, count + 1))
        keepers = [asyncio.create_task(periodic.keep_running("A data worker", run)) for run in runs]
        try:
            try:
                async with asyncio.timeout(self._start.settings.start_timeout):
                    while len(self._ready) < count:
                        self._more_are_ready.clear()
                        await self._more_are_ready.wait()
            except TimeoutError:
                raise HostError("The data workers do not start. Their errors are above.") from None
            async with periodic.running((self._pass_on_the_pacing, 1)):
                yield
        finally:
            await cancel_all(keepers)
            await cancel_all(self._tasks)

    async def deal(self, own: tls.Greet, sock: socket.socket, protocol: tls.MakeProtocol) -> None:
        self._ready.rotate()
        if not any(sockets.give(worker.connections, sock) for worker in self._ready):
            await own(sock, protocol)

    async def _pass_on_the_pacing(self) -> None:
        for worker in self._ready:
            worker.peer.tell(messages.Pace(set(scheduler.paced())))

    async def _run_one(self, number: int) -> int:
        async with _Worker.started(self._start._replace(number=number)) as worker:
            answer = functools.partial(self._answer, worker)
            worker.peer = await rpc.Peer.on(worker.messages.dup(), messages.ToServer, answer)
            forwarded = self._spawn(self._serve_forwarded(worker))
            try:
                with precedence.enrolling(worker.process.pid):
                    await asyncio.shield(self._spawn(worker.peer.run()))
            finally:  # While it stops, its requests still need the server.
                if worker in self._ready:
                    self._ready.remove(worker)
                await worker.stop()
                await cancel_all([forwarded])
            for slot in self._parts(Node).slots.values():
                if slot.has_machine:
                    slot.machine.guest.tally.strike_out(number)
            return await worker.process.wait()

    async def _serve_forwarded(self, worker: "_Worker") -> None:
        async for sock in sockets.received(worker.connections):
            self._spawn(forwarding.serve(sock, self._app))

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work, context=contextvars.Context()))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _answer(self, worker: "_Worker", request: messages.ToServer) -> object:
        node, journal = self._parts(Node), self._parts(Journal)
        try:
            match request:
                case messages.Ready():
                    self._ready.append(worker)
                    self._more_are_ready.set()
                case messages.Borrow(sandbox_id):
                    self._lend(worker, sandbox_id)
                case messages.NoteFailure(team_id, sandbox_id, message, status, argv):
                    await journal.note_failure(team_id, sandbox_id, message, status, argv)
                case messages.Note(team_id, sandbox_id, message):
                    journal.note(team_id, sandbox_id, message, kind=Kind.PROCESS)
                case messages.CollectOomKills(sandbox_id):
                    await node.slot(sandbox_id).machine.guest.collect_oom_kills()
                case messages.Measure(sandbox_id):
                    return await self._parts(Metrics).now(sandbox_id)
        except SpaceError as error:
            raise rpc.Declined(error) from None
        return None

    def _lend(self, worker: "_Worker", sandbox_id: str) -> None:
        with contextlib.suppress(SpaceError, OSError):  # The request is then forwarded.
            slot = self._parts(Node).slot(sandbox_id)
            sandbox = self._parts(Traffic).reachable(sandbox_id)
            if slot.is_awake and sandbox.is_running and slot.machine.admits_clients:
                descriptors = [slot.machine.network.descriptor, slot.machine.guest.tally.share()]
                socket.send_fds(worker.loans, [b"."], descriptors)
                worker.peer.tell(messages.Lend(sandbox))
                slot.machine.loans.borrowers.add(worker)


class _Worker:
    """One process, as the server sees it. It is a `Borrower`."""

    peer: rpc.Peer

    def __init__(self, process: asyncio.subprocess.Process, channels: list[socket.socket]) -> None:
        self.process = process
        self.messages, self.loans, self.connections = channels

    @classmethod
    @contextlib.asynccontextmanager
    async def started(cls, start: messages.Start) -> AsyncIterator["_Worker"]:
        pairs = socket.socketpair(), sockets.pair(), sockets.pair()
        with contextlib.ExitStack() as kept:
            ours = [kept.enter_context(each) for each, _ in pairs]
            with contextlib.ExitStack() as passed:
                theirs = [passed.enter_context(each).fileno() for _, each in pairs]
                process = await asyncio.create_subprocess_exec(
                    *programs.python_command("space.workers.main"),
                    stdin=subprocess.PIPE,
                    pass_fds=theirs,
                    start_new_session=True,
                )
            assert process.stdin
            process.stdin.write(pickle.dumps(start._replace(descriptors=theirs)))
            process.stdin.close()
            yield cls(process, ours)

    def recall(self, sandbox_id: str, refusal: Refusal | None) -> asyncio.Future[bool]:
        request = messages.Recall(sandbox_id, messages.Error.of(refusal()) if refusal else None)
        return asyncio.create_task(self._obeyed(self.peer.call(request, bool)))

    async def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            self.process.terminate()
            await asyncio.wait_for(self.process.wait(), messages.GRACE + _PATIENCE)
        await self._kill()

    async def _obeyed(self, answer: Awaitable[bool]) -> bool:
        try:
            async with asyncio.timeout(_PATIENCE):
                return await answer
        except (OSError, rpc.Declined):
            await self._kill()
            return False

    async def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
