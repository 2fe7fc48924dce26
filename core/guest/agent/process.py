"""One running command: its output, its listeners, its input and its end."""

import contextlib
import fcntl
import os
import select
import signal
import threading
import time

from . import namespace, wire
from .advice import KEPT_BYTES, Advisor
from .channel import Channel, HungUp
from .spawn import Stdio, resize
from .wire import Fault, Kind, Refusal

_USUAL_PIPE, _LARGEST_PIPE = 64 * 1024, 1024 * 1024
_HANG_UP_CHECK = 1.0


class Process:
    def __init__(
        self,
        pid: int,
        stdio: Stdio,
        description: dict[str, object],
        lifetime: float | None,
        oom_kills: int,
    ) -> None:
        """`oom_kills` is the sandbox's count of them before this process began."""
        self.outer_pid, self.pid = pid, namespace.inner_pid(pid)
        self.description = {**description, "pid": self.pid}
        self.deadline = None if lifetime is None else time.monotonic() + lifetime
        self.ended_at: float | None = None
        self.reaped = threading.Event()
        self._ended = threading.Event()
        self._stdio = stdio
        self._status = 0
        self._last_output = b""
        self._signalled = self._timed_out = self._out_of_memory = False
        self._oom_kills = oom_kills
        # Normally a command ends only when every holder of its output pipes has closed them.
        self._end_on_exit = stdio.is_terminal
        self._listeners: list[Channel] = []
        self._changed = os.eventfd(0)
        self._descriptors = threading.Lock()  # Guards the use and closing of the descriptors above.
        self._writing = threading.Lock()
        self._input_offset = 0  # How far the input that came with offsets has been written.

    @property
    def is_over(self) -> bool:
        """Whether the command has ended, even if a listener has not read all of its output yet."""
        return self.reaped.is_set() and self._end_on_exit

    def exited(self, status: int, oom_kills: int) -> None:
        self._status = status
        # The kernel's victim is often a child, such as a compiler, whose parent then fails.
        self._out_of_memory = bool(status) and not self._signalled and oom_kills > self._oom_kills
        with self._descriptors:
            self.reaped.set()
            os.eventfd_write(self._changed, 1)

    def signal(self, number: int) -> None:
        """Sends a signal. The caller must block reaping, because a reaped pid can be reused."""
        self._signalled = self._end_on_exit = True
        with self._descriptors:
            if not self.reaped.is_set():
                os.kill(self.outer_pid, number)
            elif self.ended_at is None:
                os.eventfd_write(self._changed, 1)

    def time_out(self) -> None:
        self.deadline, self._timed_out = None, not self.reaped.is_set()
        self.signal(signal.SIGKILL)

    def pump(self, channel: Channel, advisor: Advisor) -> dict[str, object]:
        """Relays output until the command ends, at the pace of the slowest listener, if any."""
        with contextlib.suppress(HungUp):
            self._listen(channel)
        poll, unfinished = select.poll(), set(self._stdio.outputs)
        for descriptor in (self._changed, *unfinished):
            poll.register(descriptor, select.POLLIN)
        while not self.reaped.is_set() or (unfinished and not self._end_on_exit):
            for descriptor, _ in poll.poll():
                if descriptor == self._changed:
                    os.eventfd_read(descriptor)
                elif not self._relay(descriptor):
                    poll.unregister(descriptor)
                    unfinished.remove(descriptor)
        for descriptor in unfinished:
            left = _LARGEST_PIPE  # A child that is still writing must not hold up the end.
            while left > 0 and (relayed := self._relay(descriptor)):
                left -= relayed
        failed = self._status and not self._stdio.is_terminal
        if advice := failed and advisor.advise(self._last_output):
            self._broadcast(Kind.STDERR, advice)
        self._last_output = b""
        with self._descriptors:
            self.ended_at = time.monotonic()
            self._stdio.close()
            os.close(self._changed)
        self._listeners.clear()
        self._ended.set()
        return self._outcome()

    def follow(self, channel: Channel) -> dict[str, object]:
        """Adds a listener, which gets the output from now on."""
        try:
            self._listen(channel)
            while not self._ended.wait(_HANG_UP_CHECK):
                channel.wait(timeout=0)
        finally:
            self._forget(channel)
        return self._outcome()

    def write(self, channel: Channel, terminal: bool, offset: int | None) -> None:
        """With an `offset`, this skips the bytes that an earlier call has already written."""
        while not self._writing.acquire(timeout=_HANG_UP_CHECK):
            channel.wait(timeout=0)
        with contextlib.ExitStack() as held:
            held.callback(self._writing.release)
            with self._descriptors:
                descriptor = os.dup(self._input(terminal))  # The original may be closed meanwhile.
            held.callback(os.close, descriptor)
            for chunk in channel.body():
                data = memoryview(chunk)
                if offset is not None:
                    data = data[max(self._input_offset - offset, 0) :]
                    offset += len(chunk)
                self._write_all(channel, descriptor, data, offset)

    def close_input(self) -> None:
        if self._stdio.is_terminal:
            raise Refusal(Fault.FAILED, "a PTY's input cannot be closed: send Ctrl+D (0x04)")
        with self._descriptors:
            self._stdio.close_input()

    def resize(self, size: list[int]) -> None:
        with self._descriptors:
            resize(self._input(terminal=True), size)

    def _input(self, terminal: bool) -> int:
        if terminal != self._stdio.is_terminal:
            advice = "has no PTY: use its stdin" if terminal else "has a PTY: send input to that"
            raise Refusal(Fault.FAILED, f"process {self.pid} {advice}")
        if self._stdio.input is None:
            raise Refusal(Fault.FAILED, f"stdin of process {self.pid} is not enabled or is closed")
        return self._stdio.input

    def _write_all(
        self, channel: Channel, descriptor: int, data: memoryview, end: int | None
    ) -> None:
        while data:
            try:
                data = data[os.write(descriptor, data) :]
                if end is not None:
                    self._input_offset = end - len(data)
            except BlockingIOError:
                ready = channel.wait(descriptor, select.POLLOUT, _HANG_UP_CHECK)
                if ready & select.POLLHUP or self.ended_at is not None:
                    raise self._unread() from None
            except BrokenPipeError:
                raise self._unread() from None

    def _unread(self) -> Refusal:
        """The error for unread input. Waits briefly for the exit, as clients tolerate NOT_FOUND."""
        if self.reaped.wait(_HANG_UP_CHECK):
            return Refusal(Fault.NOT_FOUND, f"process with pid {self.pid} not found: it has ended")
        return Refusal(Fault.FAILED, f"process {self.pid} stopped reading")

    def _listen(self, channel: Channel) -> None:
        with channel.sending:  # The lock sends the pid first, and loses no output after it.
            self._listeners.append(channel)
            channel.send_json(Kind.EVENT, self.pid)

    def _forget(self, channel: Channel) -> None:
        with contextlib.suppress(ValueError):
            self._listeners.remove(channel)

    def _relay(self, descriptor: int) -> int:
        try:
            data = os.read(descriptor, wire.CHUNK)
        except OSError:  # A terminal's EOF is EIO.
            return 0
        if len(data) == _USUAL_PIPE:  # The pipe was full. Enlarge it, as large frames cost less.
            with contextlib.suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, wire.CHUNK)
        if data:
            self._last_output = (self._last_output + data[-KEPT_BYTES:])[-KEPT_BYTES:]
            self._broadcast(self._stdio.outputs[descriptor], data)
        return len(data)

    def _broadcast(self, kind: Kind, data: bytes) -> None:
        for channel in self._listeners.copy():
            try:
                channel.send(kind, data)
            except HungUp:
                self._forget(channel)

    def _outcome(self) -> dict[str, object]:
        return {
            "status": os.waitstatus_to_exitcode(self._status),
            "timed_out": self._timed_out,
            "out_of_memory": self._out_of_memory,
        }
