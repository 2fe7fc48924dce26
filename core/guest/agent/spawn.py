"""Starts a user's program, and sets up its standard streams."""

import errno
import fcntl
import os
import struct
import sys
import termios
from collections.abc import Sequence

from . import namespace
from .accounts import Account
from .wire import Fault, Kind, Refusal

_IUTF8 = 0x4000  # Erasing takes a whole character, and not only its last byte.
_MODES_OF_SSH = _IUTF8 | termios.IMAXBEL


class Stdio:
    """The child's three standard descriptors and the agent's ends of them, as pipes or a PTY."""

    def __init__(self, terminal: Sequence[int] | None, stdin: bool, account: Account) -> None:
        self.is_terminal = terminal is not None
        self.input: int | None = None
        self.outputs: dict[int, Kind] = {}
        self.child: list[int] = []
        try:
            if terminal is None:
                self._open_pipes(stdin)
            else:
                self._open_terminal(terminal)
            for descriptor in self.child if stdin or terminal else self.child[1:]:
                os.fchown(descriptor, account.uid, -1)  # So that it can reopen /dev/stdout.
        except BaseException:
            self.close()
            raise

    def _open_pipes(self, stdin: bool) -> None:
        if stdin:
            theirs, self.input = os.pipe()
            os.set_blocking(self.input, False)
        else:
            theirs = os.open(os.devnull, os.O_RDONLY)
        self.child.append(theirs)
        for kind in (Kind.STDOUT, Kind.STDERR):
            ours, theirs = os.pipe()
            os.set_blocking(ours, False)
            self.outputs[ours] = kind
            self.child.append(theirs)

    def _open_terminal(self, size: Sequence[int]) -> None:
        master, slave = os.openpty()
        self.outputs[master] = Kind.TERMINAL
        self.child.append(slave)
        self.child.append(os.dup(slave))
        self.child.append(os.dup(slave))
        self.input = os.dup(master)
        os.set_blocking(master, False)
        resize(master, size)
        input_modes, *other_modes = termios.tcgetattr(slave)
        termios.tcsetattr(slave, termios.TCSANOW, [input_modes | _MODES_OF_SSH, *other_modes])

    def close_child_ends(self) -> None:
        while self.child:
            os.close(self.child.pop())

    def close_input(self) -> None:
        if self.input is not None:
            os.close(self.input)
            self.input = None

    def close(self) -> None:
        self.close_child_ends()
        self.close_input()
        while self.outputs:
            os.close(self.outputs.popitem()[0])


def resize(terminal: int, size: Sequence[int]) -> None:
    columns, rows = size
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


class Launcher:
    """Starts programs through `launch.c`."""

    def __init__(self, workload: Sequence[int], is_confined: bool) -> None:
        """Writing to the `workload` descriptors moves a process into its cgroup."""
        self._workload, self._is_confined = workload, is_confined
        self._path = os.path.join(os.path.dirname(sys.executable), "launch")
        # Hold the launcher open, because the guest's root may mount over the tools disk.
        self._held = f"/proc/self/fd/{os.open(self._path, os.O_PATH)}"

    def spawn(
        self, argv: list[str], env: dict[str, str], cwd: str, account: Account, stdio: Stdio
    ) -> int:
        """Returns the child's pid. If it cannot run, the child says why and exits 126 or 127."""
        singles = ([n] for n in (self._is_confined, stdio.is_terminal, account.uid, account.gid))
        numbers = self._workload, *singles, account.groups()
        lists = (",".join(f"{n:d}" for n in each) for each in numbers)
        directories = [""] if "/" in argv[0] else env.get("PATH", os.defpath).split(":")
        places = (os.path.join(directory, argv[0]) for directory in directories)
        moves = [*enumerate(stdio.child), *((each, each) for each in self._workload)]
        try:
            with namespace.entered_by_children():
                return os.posix_spawn(
                    self._held if os.path.exists("/proc/1") else self._path,
                    ["launch", *lists, cwd, *places, "", *argv],
                    env,
                    file_actions=[(os.POSIX_SPAWN_DUP2, old, new) for new, old in moves],
                    setsid=True,
                )
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise Refusal(Fault.INVALID, "the command and its variables are too long") from None
            raise OSError(error.errno, error.strerror) from None
