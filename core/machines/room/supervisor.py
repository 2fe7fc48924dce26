"""The server's side of the guard: starting it, acting on its verdicts, and trimming disks."""

import asyncio
import contextlib
import logging
import socket
import subprocess
import time
from collections.abc import Callable, Container, Coroutine, Mapping

import msgspec

from core.host import programs
from core.machines.machine import Machine
from core.machines.room.policy import Verdict
from core.model.errors import DiskFull, SpaceError
from core.storage.store import Store

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 2**18
_BRIEF_HOLD = 5  # For so long, clients just wait: the store may be about to grow, or to be trimmed.
_TRIM_INTERVAL, _TRIM_INTERVAL_IF_SHORT = 10, 1
_NEWS = {
    Verdict.FREE: "The host's disk has room for it again.",
    Verdict.CAPPED: "The host's disk is nearly full, so its own is full until there is room again.",
    Verdict.HELD: (
        "The host's disk is full, so it is held still until there is room again. "
        "It has lost nothing, and its deadline stands."
    ),
    Verdict.UNSTOPPABLE: "Its processes were killed, to end a write that had no room on the host.",
}


def no_room() -> DiskFull:
    return DiskFull("the sandbox is held still until the host's disk has room again")


class GuardSupervisor:
    def __init__(
        self, store: Store, machines: Mapping[str, Machine], awake: Container[str]
    ) -> None:
        self._data, self._room = store.data, store.room
        self._machines, self._awake = machines, awake
        self._guard: subprocess.Popen[bytes] | None = None
        self._channel: socket.socket | None = None
        self._verdicts: dict[str, tuple[Verdict, float]] = {}  # And since when.
        self._told: dict[str, Verdict] = {}
        self._caps: dict[Machine, asyncio.Task[None]] = {}
        self._trims: dict[Machine, asyncio.Task[None]] = {}
        self._trimmed_at = time.monotonic()

    async def open(self) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._guard = await asyncio.to_thread(self._spawn, theirs)
        ours.setblocking(False)
        self._channel = ours
        asyncio.get_running_loop().add_reader(ours, self._hear)
        self._room.on_promise = self._tell_of_promises
        self._tell_of_promises()

    async def close(self) -> None:
        """The guard carries on."""
        self._hang_up()
        tasks = [*self._caps.values(), *self._trims.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def tend(self) -> None:
        """Call often."""
        if self._guard and (status := self._guard.poll()) is not None:
            assert self._guard.stderr
            with self._guard.stderr as last_words:
                said = await asyncio.to_thread(last_words.read)
            log.error("The store's guard ended with status %d, and is replaced: %r", status, said)
            self._hang_up()
            await self.open()
        self._tell_of_promises()  # Should the socket have been full.
        self._pass_verdicts_on()
        interval = _TRIM_INTERVAL_IF_SHORT if self._verdicts else _TRIM_INTERVAL
        if time.monotonic() > self._trimmed_at + interval:
            self._trimmed_at = time.monotonic()
            # A microVM was trimmed as it was paused. A container can be while it is frozen.
            able = [m for n, m in self._machines.items() if n in self._awake or not m.own_kernel]
            for machine in await asyncio.to_thread(lambda: [m for m in able if m.has_written()]):
                _run_once(self._trims, machine, machine.trim_if_worthwhile)

    def _spawn(self, channel: socket.socket) -> subprocess.Popen[bytes]:
        command = programs.python_command("core.machines.room.guard")
        self._data.guard_cgroup.create()
        return subprocess.Popen(
            self._data.guard_cgroup.wrap(*command, self._data.path),
            stdin=channel.fileno(),
            stdout=subprocess.DEVNULL,  # Whoever reads the server's would wait for the guard's end.
            stderr=subprocess.PIPE,
            env=programs.bare_environment(),
            cwd="/",
            start_new_session=True,
        )

    def _hang_up(self) -> None:
        if channel := self._channel:
            self._channel = None
            asyncio.get_running_loop().remove_reader(channel)
            channel.close()

    def _tell_of_promises(self) -> None:
        if channel := self._channel:
            with contextlib.suppress(OSError):
                channel.send(b"%d" % self._room.promised)

    def _hear(self) -> None:
        assert self._channel
        try:
            message = self._channel.recv(_LONGEST_MESSAGE)
        except ConnectionError:
            message = b""
        if not message:
            return self._hang_up()
        before, now = self._verdicts, time.monotonic()
        self._verdicts = {
            name: before[name] if name in before and before[name][0] is verdict else (verdict, now)
            for name, verdict in msgspec.json.decode(message, type=dict[str, Verdict]).items()
        }
        return self._pass_verdicts_on()

    def _pass_verdicts_on(self) -> None:
        for name in self._verdicts.keys() | self._told.keys():
            if (machine := self._machines.get(name)) is None:
                self._told.pop(name, None)
                continue
            verdict, since = self._verdicts.get(name, (Verdict.FREE, 0))
            machine.is_held = verdict in (Verdict.HELD, Verdict.UNSTOPPABLE)
            if verdict is Verdict.FREE and machine in self._caps:
                self._caps[machine].cancel()
            elif verdict is Verdict.CAPPED and machine.own_kernel and name in self._awake:
                _run_once(self._caps, machine, machine.agent.cap_disk)
            is_brief = verdict is Verdict.HELD and time.monotonic() < since + _BRIEF_HOLD
            if name in self._awake and not is_brief:
                self._tell_clients(name, machine, verdict)

    def _tell_clients(self, name: str, machine: Machine, verdict: Verdict) -> None:
        if machine.is_held:
            machine.shut_out_clients(no_room)
        elif self._told.get(name) in (Verdict.HELD, Verdict.UNSTOPPABLE):
            machine.admit_clients()
        if self._told.get(name, Verdict.FREE) is not verdict:
            machine.warn(_NEWS[verdict])
        self._told[name] = verdict
        if verdict is Verdict.FREE:
            del self._told[name]


def _run_once(
    running: dict[Machine, asyncio.Task[None]],
    machine: Machine,
    work: Callable[[], Coroutine[None, None, None]],
) -> None:
    """Unless it is under way already."""

    async def attempt() -> None:
        try:
            await work()
        except (SpaceError, OSError) as error:  # It may have ended, or be paused by now.
            log.debug("Sandbox %s: %r", machine.footprint.id, error)
            await asyncio.sleep(1)

    if machine not in running:
        running[machine] = asyncio.create_task(attempt())
        running[machine].add_done_callback(lambda _: running.pop(machine))
