"""The server's side of the guard: starting it, acting on its verdicts, and trimming disks."""

import asyncio
import contextlib
import logging
import socket
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping

import msgspec

from core.host import programs
from core.machines.machine import Machine
from core.machines.slot import Slot
from core.model.errors import SpaceError
from core.storage.room import Verdict, no_room
from core.storage.store import Store

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 2**18
_BRIEF_HOLD = 5  # Clients just wait for this long, since the store may soon grow or be trimmed.
_TRIM_INTERVAL, _TRIM_INTERVAL_IF_SHORT = 10, 1
_MESSAGES = {
    Verdict.FREE: "The host's disk has room for it again.",
    Verdict.CAPPED: "The host's disk is nearly full, so its own is full until there is room again.",
    Verdict.HELD: (
        "The host's disk is full, so it is held still until there is room again. "
        "It has lost nothing, and its deadline stands."
    ),
    Verdict.UNSTOPPABLE: "Its processes were killed, to end a write that had no room on the host.",
}


class GuardSupervisor:
    def __init__(self, store: Store, slots: Mapping[str, Slot]) -> None:
        self._data, self._room, self._slots = store.data, store.room, slots
        self._guard: subprocess.Popen[bytes] | None = None
        self._channel: socket.socket | None = None
        self._verdicts: dict[str, tuple[Verdict, float]] = {}  # Each with the time when it began.
        self._trimmed_at = time.monotonic()

    async def open(self) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._guard = await asyncio.to_thread(self._spawn, theirs)
        ours.setblocking(False)
        self._channel = ours
        asyncio.get_running_loop().add_reader(ours, self._receive)
        self._room.on_promise = self._send_promised
        self._send_promised()

    async def tend(self) -> None:
        """Restarts a dead guard, applies its verdicts and trims disks. Call this often."""
        if self._guard and (status := self._guard.poll()) is not None:
            assert self._guard.stderr
            with self._guard.stderr as stderr:
                output = await asyncio.to_thread(stderr.read)
            log.error("The store's guard ended with status %d, and is replaced: %r", status, output)
            self.close()
            await self.open()
        self._send_promised()  # The last message was lost if the socket was full.
        self._apply_verdicts()
        interval = _TRIM_INTERVAL_IF_SHORT if self._verdicts else _TRIM_INTERVAL
        if time.monotonic() > self._trimmed_at + interval:
            self._trimmed_at = time.monotonic()
            # A microVM was trimmed when it was paused, but a frozen container can be trimmed now.
            slots = (slot for slot in self._slots.values() if slot.has_machine)
            disks = {s: s.machine.disk for s in slots if s.is_awake or not s.machine.own_kernel}
            written = (slot for slot, disk in disks.items() if slot.trimmer.has_written(disk))
            for slot in await asyncio.to_thread(list, written):
                _start_task(slot, "trim", slot.trimmer.trim_if_worthwhile)

    def _spawn(self, channel: socket.socket) -> subprocess.Popen[bytes]:
        command = programs.python_command("core.machines.room.guard")
        self._data.guard_cgroup.create()
        # It must not share the server's output, whose reader would wait for the guard to end.
        options = programs.detached(stdin=channel.fileno(), stderr=subprocess.PIPE)
        return subprocess.Popen(self._data.guard_cgroup.wrap(*command, self._data.path), **options)

    def close(self) -> None:
        """Closes the channel. The guard itself keeps running."""
        if channel := self._channel:
            self._channel = None
            asyncio.get_running_loop().remove_reader(channel)
            channel.close()

    def _send_promised(self) -> None:
        if channel := self._channel:
            with contextlib.suppress(OSError):
                channel.send(b"%d" % self._room.promised)

    def _receive(self) -> None:
        assert self._channel
        try:
            message = self._channel.recv(_LONGEST_MESSAGE)
        except ConnectionError:
            message = b""
        if not message:
            return self.close()
        before, now = self._verdicts, time.monotonic()
        self._verdicts = {
            name: before[name] if name in before and before[name][0] is verdict else (verdict, now)
            for name, verdict in msgspec.json.decode(message, type=dict[str, Verdict]).items()
        }
        return self._apply_verdicts(before)

    def _apply_verdicts(self, earlier: Iterable[str] = ()) -> None:
        judged = {*self._verdicts, *earlier}
        for slot in self._slots.values():
            if (slot.id not in judged and slot.announced is Verdict.FREE) or not slot.has_machine:
                continue
            verdict, since = self._verdicts.get(slot.id, (Verdict.FREE, 0))
            slot.machine.is_held = verdict.is_held
            if verdict is Verdict.FREE and "cap" in slot.background:
                slot.background["cap"].cancel()
            elif verdict is Verdict.CAPPED and slot.machine.own_kernel and slot.is_awake:
                _start_task(slot, "cap", lambda machine: machine.agent.cap_disk())
            is_brief = verdict is Verdict.HELD and time.monotonic() < since + _BRIEF_HOLD
            if slot.is_awake and not is_brief:
                _tell_clients(slot, verdict)


def _tell_clients(slot: Slot, verdict: Verdict) -> None:
    if verdict.is_held:
        slot.machine.shut_out_clients(no_room)
    elif slot.announced.is_held:
        slot.machine.admit_clients()
    if slot.announced is not verdict:
        slot.warn(_MESSAGES[verdict])
    slot.announced = verdict


def _start_task(slot: Slot, name: str, work: Callable[[Machine], Awaitable[None]]) -> None:
    """Starts `work` in the background, unless work of that name is under way already."""

    async def attempt() -> None:
        try:
            await work(slot.machine)
        except (SpaceError, OSError) as error:  # The sandbox may have ended, or be paused by now.
            log.debug("Sandbox %s: %r", slot.id, error)
            await asyncio.sleep(1)

    if name not in slot.background:
        slot.background[name] = asyncio.create_task(attempt())
        slot.background[name].add_done_callback(lambda _: slot.background.pop(name))
