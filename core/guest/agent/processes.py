"""Keeps the table of commands that the host has started, and serves the calls about them."""

import collections
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable

from .advice import Advisor
from .channel import Channel
from .identity import Identity
from .memory import REFRESH_SECONDS, Memory
from .process import Process
from .spawn import Launcher, Stdio
from .wire import Fault, Refusal

MAX_COMMANDS = 1024
_REMEMBER_ENDED = 30.0
_NEVER = float("inf")

Selector = int | str  # A pid or a tag.


class Processes:
    def __init__(
        self,
        identity: Identity,
        launcher: Launcher,
        memory: Memory,
        advisor: Advisor,
        deadline_added: Callable[[], object],
    ) -> None:
        self._identity = identity
        self._launcher = launcher
        self._memory = memory
        self._advisor = advisor
        self._deadline_added = deadline_added
        self._live: list[Process] = []
        self._ended: collections.deque[Process] = collections.deque(maxlen=MAX_COMMANDS)
        self._held_since: float | None = None
        self._tend_by = _NEVER  # When the main thread will next wake up to check deadlines.
        self._lock = threading.Lock()  # This also blocks reaping until a new child is listed.

    def start(
        self,
        channel: Channel,
        argv: list[str],
        env: dict[str, str],
        cwd: str | None,
        user: str | None,
        tag: str | None,
        stdin: bool,
        terminal: list[int] | None,
        lifetime: float | None,
    ) -> dict[str, object]:
        account = self._identity.account(user)
        directory = account.resolve(cwd or self._identity.cwd or "")
        if not os.path.isdir(directory):
            raise Refusal(Fault.INVALID, f"cwd '{directory}' does not exist as a directory")
        login = {"HOME": account.home, "USER": account.name, "LOGNAME": account.name}
        full_env = login | self._identity.env | env
        with self._lock:
            if len(self._live) >= MAX_COMMANDS:
                raise Refusal(Fault.EXHAUSTED, f"{MAX_COMMANDS} commands are running: end some")
            refresh_by = time.monotonic() + self._memory.refresh()
            oom_kills = self._memory.oom_kills()
            stdio = Stdio(terminal, stdin, account)
            try:
                pid = self._launcher.spawn(argv, full_env, directory, account, stdio)
            except BaseException:
                stdio.close()
                raise
            stdio.close_child_ends()
            description: dict[str, object] = {"argv": argv, "env": env, "cwd": cwd, "tag": tag}
            process = Process(pid, stdio, description, lifetime, oom_kills)
            self._live.append(process)
            is_sooner = (
                min(process.deadline or _NEVER, refresh_by + REFRESH_SECONDS) < self._tend_by
            )
        if is_sooner:
            self._deadline_added()
        outcome = process.pump(channel, self._advisor)
        with self._lock:
            self._live.remove(process)
            process.description = {"tag": tag}  # Forget the command line, which can be megabytes.
            self._ended.append(process)
        return outcome

    def attach(self, channel: Channel, selector: Selector) -> dict[str, object]:
        cutoff = time.monotonic() - _REMEMBER_ENDED
        with self._lock:
            recent = [process for process in self._ended if (process.ended_at or 0) > cutoff]
            process = _select([*recent, *self._live], selector)
        return process.follow(channel)

    def describe(self, channel: Channel) -> None:
        with self._lock:
            descriptions = [process.description for process in self._running()]
        channel.send_batches(descriptions)

    def send_signal(self, _: Channel, selector: Selector, number: int) -> None:
        with self._lock:
            process = _select(self._running(), selector)
            process.signal(number)
        if number == signal.SIGKILL:
            process.reaped.wait(1)  # So that the caller's next command no longer sees the pid.

    def send_input(
        self, channel: Channel, selector: Selector, terminal: bool, offset: int | None = None
    ) -> None:
        self._find(selector).write(channel, terminal, offset)

    def close_input(self, _: Channel, selector: Selector) -> None:
        self._find(selector).close_input()

    def resize(self, _: Channel, selector: Selector, size: list[int]) -> None:
        self._find(selector).resize(size)

    def hold_deadlines(self) -> None:
        """Stops the commands' timeouts from running, because time spent paused does not count."""
        with self._lock:
            self._held_since = self._held_since or time.monotonic()

    def release_deadlines(self) -> None:
        with self._lock:
            held = time.monotonic() - self._held_since if self._held_since else 0
            self._held_since = None
            for process in self._live:
                if process.deadline is not None:
                    process.deadline += held
        self._deadline_added()

    def tend(self) -> float:
        """Reaps children and kills overdue commands. Returns the seconds until it is due again."""
        with self._lock:
            self._reap()
            if self._held_since:
                return _NEVER
            now = time.monotonic()
            for process in self._live:
                if process.deadline is not None and process.deadline <= now:
                    process.time_out()
            promised = self._tend_by if self._tend_by > now else _NEVER
            if self._running():  # Otherwise the sandbox is idle, and stays asleep.
                promised = min(promised, now + self._memory.refresh())
            self._tend_by = min([promised, *(p.deadline for p in self._live if p.deadline)])
            return self._tend_by - now

    def _reap(self) -> None:
        running = {each.outer_pid: each for each in self._live if not each.reaped.is_set()}
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if process := running.pop(child[0], None):
                    process.exited(child[1], self._memory.oom_kills())
        except ChildProcessError:
            pass

    def _running(self) -> list[Process]:
        return [process for process in self._live if not process.is_over]

    def _find(self, selector: Selector) -> Process:
        with self._lock:
            return _select(self._running(), selector)


def _select(processes: Iterable[Process], selector: Selector) -> Process:
    matches = [p for p in processes if selector in (p.pid, p.description["tag"])]
    if not matches:
        kind = "pid" if isinstance(selector, int) else "tag"
        raise Refusal(Fault.NOT_FOUND, f"process with {kind} {selector} not found")
    return matches[-1]
