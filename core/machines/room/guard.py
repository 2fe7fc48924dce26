"""The program that keeps sandboxes from filling the store, whether or not a server is running.

Its standard input is a socket. The server sends the number of bytes reserved for its own writes,
and the guard sends its verdict on each sandbox that is not free. Each message replaces the last.
A new server starts a new guard. A guard exits when it has neither a server nor any sandboxes.
"""

import contextlib
import heapq
import json
import os
import select
import socket
import sys
import threading
import time
from pathlib import Path

from core.host import linux
from core.host.cgroups import FULL_WEIGHT
from core.machines.checkpoints.checkpoint import DISK
from core.machines.room.policy import SHORT, Share
from core.machines.room.writers import ContainerWriter, MicroVmWriter, VolumeWriter, Writer
from core.model.errors import HostError
from core.storage.data_dir import DataDir
from core.storage.room import RESERVE, Level, Room, Verdict
from core.storage.store import VOLUMES

_FASTEST = min(os.cpu_count() or 1, 8) * 2 * 2**30  # The sandboxes' total bytes per second.
_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.01, 0.25
_ROOMY_SLEEP = 2  # For a store that would take many times as long to fill.
_WORTH_A_ROUND, _ROUND_INTERVAL = 2**20, 1
_COMMIT_INTERVAL, _BEFORE_SHRINKING = 2, 10
_BATCH, _BUSIEST = 32, 8
_VOLUME_INTERVAL = 0.1


class _Watched:
    def __init__(self, writer: Writer) -> None:
        self.writer, self._latest = writer, writer.read()
        self._share, self._written_before = Share(self._latest), self._latest.written

    def judge(self, level: Level) -> Verdict:
        self._latest = self.writer.read()
        return self._share.judge(level, self._latest)

    def newly_written(self) -> int:
        """The bytes that it was seen to write since the last call."""
        before, self._written_before = self._written_before, self._latest.written
        return self._latest.written - before


class Guard:
    def __init__(self, data: DataDir, server: socket.socket, *, containers: bool) -> None:
        self._data, self._containers = data, containers
        self._server: socket.socket | None = server
        self._room = Room(data, data.cgroup if containers else None)
        self._watched: dict[str, _Watched] = {}
        self._verdicts: dict[str, Verdict] = {}
        self._reported: dict[str, Verdict] | None = None
        self._volumes_seen_at = -_VOLUME_INTERVAL
        self._is_short = True  # This makes the first round lift the previous guard's limits.

    def run(self) -> None:
        threading.Thread(target=self._maintain_store, daemon=True).start()
        judged_at, moved_at, judged = 0.0, 0.0, 0
        while self._server or self._data.cgroup.children():
            level, now = self._room.level(), time.monotonic()
            is_short = level.room < SHORT or level.spare < RESERVE
            if abs(level.spare - judged) > _WORTH_A_ROUND:
                moved_at = now
            is_due = moved_at == now or now > judged_at + _ROUND_INTERVAL
            if is_short != self._is_short or (is_short and is_due):
                self._judge_all(is_short)
                self._is_short, judged_at, judged = is_short, now, level.spare
            self._report()
            is_filling = is_short and now < moved_at + _LONGEST_SLEEP
            seconds = 0 if is_filling else min(level.room, level.spare) / 2 / _FASTEST
            longest = _ROOMY_SLEEP if seconds > 4 * _ROOMY_SLEEP else _LONGEST_SLEEP
            self._listen(min(max(seconds, _SHORTEST_SLEEP), longest))

    def _judge_all(self, is_short: bool) -> None:
        """A round over hundreds of sandboxes lasts long enough for one of them to fill the store.

        So it goes in batches, and each batch reads the level again and includes the busiest.
        """
        self._find_new_sandboxes()
        self._find_new_volumes()
        everyone = list(self._watched)
        paces = {each: watched.newly_written() for each, watched in self._watched.items()}
        busiest = heapq.nlargest(_BUSIEST, filter(paces.get, paces), key=paces.__getitem__)
        for start in range(0, len(everyone), _BATCH):
            level = self._room.level() if is_short else None
            for sandbox_id in {*busiest, *everyone[start : start + _BATCH]} & self._watched.keys():
                self._judge(sandbox_id, level)
        if not is_short:
            self._volumes_seen_at = -_VOLUME_INTERVAL
        while self._watched and not is_short:
            self._watched.popitem()[1].writer.close()

    def _judge(self, sandbox_id: str, level: Level | None) -> None:
        """With no `level`, there is room for everyone."""
        watched = self._watched[sandbox_id]
        self._verdicts.pop(sandbox_id, None)
        try:
            verdict = watched.judge(level) if level else Verdict.FREE
        except OSError:
            self._watched.pop(sandbox_id).writer.close()
            return
        with contextlib.suppress(OSError):  # The next round tries again.
            watched.writer.enforce(verdict)
        if verdict is not Verdict.FREE:
            self._verdicts[sandbox_id] = verdict

    def _find_new_sandboxes(self) -> None:
        loops = None
        for sandbox_id in self._data.cgroup.children() - self._watched.keys():
            disk = self._data.store / "sandboxes" / sandbox_id / DISK
            cgroup = self._data.cgroup.child(sandbox_id)
            if not disk.exists():
                continue
            with contextlib.suppress(OSError):
                writer: Writer
                if self._containers:
                    writer = ContainerWriter(disk, cgroup, loops := loops or linux.loop_devices())
                else:
                    writer = MicroVmWriter(disk, cgroup)
                self._watch(sandbox_id, writer)

    def _find_new_volumes(self) -> None:
        """Most volumes are not mounted, and would be looked for in every round. So this rests."""
        if time.monotonic() < self._volumes_seen_at + _VOLUME_INTERVAL:
            return
        self._volumes_seen_at = time.monotonic()
        disks = (self._data.store / VOLUMES).glob(f"*/{DISK}")
        new = {d.parent.name: d for d in disks if d.parent.name not in self._watched}
        loops = linux.loop_devices() if new else {}
        for volume_id, disk in new.items():
            with contextlib.suppress(OSError):
                self._watch(volume_id, VolumeWriter(disk, loops))

    def _watch(self, name: str, writer: Writer) -> None:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(writer.close)
            self._watched[name] = _Watched(writer)
            on_failure.pop_all()

    def _report(self) -> None:
        if self._server and self._verdicts != self._reported:
            with contextlib.suppress(OSError):  # A server that is stuck must not stop the guard.
                self._server.send(json.dumps(self._verdicts).encode(), socket.MSG_DONTWAIT)
                self._reported = dict(self._verdicts)

    def _listen(self, seconds: float) -> None:
        while select.select([self._server] if self._server else [], [], [], seconds)[0]:
            assert self._server
            message, seconds = b"", 0
            with contextlib.suppress(ConnectionError):
                message = self._server.recv(64)
            self._room.promised = int(message or 0)
            if not message:
                self._server = None

    def _maintain_store(self) -> None:
        """Resizes and syncs the store. This has its own thread, because it waits for the disk."""
        committed_at = needed_at = time.monotonic()
        while True:
            time.sleep(_LONGEST_SLEEP)
            with contextlib.suppress(OSError, HostError):  # At worst, sandboxes wait for room.
                self._room.grow()
                now = time.monotonic()
                if self._is_short and now > committed_at + _COMMIT_INTERVAL:
                    self._room.commit()
                    committed_at = time.monotonic()
                if not self._room.is_too_large():
                    needed_at = now
                elif now > needed_at + _BEFORE_SHRINKING:
                    needed_at = now - _BEFORE_SHRINKING + _COMMIT_INTERVAL
                    self._room.shrink()


def main() -> None:
    data = DataDir(Path(sys.argv[1]))
    guard = Guard(data, socket.socket(fileno=0), containers=data.runtime() == "container")
    data.guard_cgroup.kill_others()
    with contextlib.suppress(OSError):  # Writers go on while it waits for a CPU.
        data.guard_cgroup.set_weight(FULL_WEIGHT)
        linux.make_prompt(0, real_time=False)
    guard.run()
