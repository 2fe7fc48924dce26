"""The server's handle on a running microVM or container."""

import abc
import asyncio
import contextlib
import fcntl
import os
import select
import signal
import subprocess
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from core.guest.agent import wire
from core.guest.client import Guest
from core.guest.connection import Pool
from core.guest.model import Usage
from core.guest.tally import Tally
from core.host import linux, programs
from core.machines.allocation import Allocation
from core.machines.loans import Loans
from core.machines.ports import Ports
from core.model.errors import GuestUnreachable, HostError, Refusal, SandboxGone
from core.model.sandbox import Size
from core.network import link
from core.network.namespace import NetworkNamespace

_CONSOLE_BYTES = 64 * 1024
_TAIL_LENGTH = 1500


class Console:
    """Captures the start of a machine's output, in a memory file that is sealed at a fixed size."""

    def __init__(self, allocation: Allocation) -> None:
        self.descriptor = os.memfd_create("console", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        allocation.descriptors.callback(os.close, self.descriptor)
        os.ftruncate(self.descriptor, _CONSOLE_BYTES)
        fcntl.fcntl(self.descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK)

    def run(self, name: str, command: Sequence[str | Path], timeout: float) -> None:
        """Runs a launcher, which leaves the machine running on this console and exits."""
        options = programs.detached(stdout=self.descriptor, stderr=self.descriptor)
        with subprocess.Popen(command, **options) as launcher:
            if not linux.ends_within(launcher.pid, timeout):
                launcher.kill()
        if launcher.returncode:
            raise HostError(f"{name} failed: {self.tail()}")

    def tail(self) -> str:
        """Returns the end of the output. It is escaped, because the guest may have written it."""
        text = os.pread(self.descriptor, _CONSOLE_BYTES, 0).rstrip(b"\0").decode(errors="replace")
        return repr(text.strip()[-_TAIL_LENGTH:])


def agent_pool(network: NetworkNamespace, tally: Tally | None = None) -> Pool:
    return Pool(network.tcp_socket, (link.GUEST_ADDRESS, wire.PORT), tally)


class Machine(abc.ABC):
    own_kernel: bool

    def __init__(
        self, allocation: Allocation, pid: int, network: NetworkNamespace, console: Console | None
    ) -> None:
        """The sandbox lives for as long as the process `pid` does."""
        self.allocation = allocation
        self.pid = pid
        self.halted = False
        self.is_held = False  # Whether the store's guard has stopped it.
        self.disk = allocation.disk
        self._console = console
        self._process = os.pidfd_open(pid)
        allocation.descriptors.callback(os.close, self._process)
        self._watched = False
        allocation.descriptors.callback((tally := Tally()).close)
        self._for_server, self._for_clients = agent_pool(network), agent_pool(network, tally)
        # Both reach the same agent. Clients use `guest`, whose connections are limited apart from
        # the server's own, and are closed by a pause.
        self.agent = Guest(self._for_server)
        self.guest = Guest(self._for_clients, self.agent)
        self.network = network
        self.ports = Ports(network, tally)
        self.loans = Loans(allocation.id)
        self.admits_clients = True

    @abc.abstractmethod
    async def halt(self) -> None:
        """Stops the whole machine, including its agent. This and `proceed` may be repeated."""

    @abc.abstractmethod
    async def proceed(self) -> None: ...

    @abc.abstractmethod
    async def usage(self, size: Size) -> Usage: ...

    @abc.abstractmethod
    async def disk_used(self) -> int:
        """Returns the bytes that the files on its disk take."""

    @abc.abstractmethod
    async def trim(self) -> None:
        """Returns the blocks of its deleted files to the store."""

    async def freeze_workload(self) -> None:
        await self.agent.freeze(own_kernel=self.own_kernel)

    async def thaw_workload(self) -> None:
        await self.agent.thaw(own_kernel=self.own_kernel)

    async def dump_memory(self, size: Size) -> None:
        """Updates its memory image, if the runtime has one. Call `halt` first."""
        raise NotImplementedError

    def dump_size(self, size: Size) -> int:
        """Returns the most bytes that `dump_memory` would write. Blocks."""
        return 0

    def has_clients(self) -> bool:
        return not (self._for_clients.is_idle and self.ports.is_idle)

    def shut_out_clients(self, refusal: Refusal = SandboxGone) -> None:
        """Other processes have followed once `loans.hold_back` returns."""
        self.admits_clients = False
        self._for_clients.close(refusal)
        self.ports.close(refusal)
        self.loans.recall(refusal)

    def admit_clients(self) -> None:
        self.admits_clients = True
        self._for_clients.reopen()
        self.ports.reopen()

    def console_tail(self) -> str:
        return self._console.tail() if self._console else "''"

    def has_exited(self) -> bool:
        poll = select.poll()
        poll.register(self._process, select.POLLIN)
        return bool(poll.poll(0))

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._process, number)

    def on_exit(self, callback: Callable[[], None]) -> None:
        def exited() -> None:
            self.close()
            callback()

        asyncio.get_running_loop().add_reader(self._process, exited)
        self._watched = True

    def close(self) -> None:
        """Closes the server's connections and stops watching for an exit. The machine runs on."""
        if self._watched:
            self._watched = False
            asyncio.get_running_loop().remove_reader(self._process)
        self._for_server.close()
        self.shut_out_clients()

    async def wait_until(self, attempt: Callable[[], Awaitable[object]], timeout: float) -> None:
        """Repeats `attempt` until what it connects to is listening."""
        pause = 0.001
        try:
            async with asyncio.timeout(timeout):
                while not self.has_exited():
                    try:
                        await attempt()
                    except (GuestUnreachable, ConnectionError, FileNotFoundError):
                        await asyncio.sleep(pause)
                        pause = min(pause * 1.1, 0.25)
                    else:
                        return
        except TimeoutError:
            raise HostError(
                f"the sandbox did not start within {timeout} s (--start-timeout): "
                + self.console_tail()
            ) from None
        raise HostError(f"the sandbox ended as it started: {self.console_tail()}")
