"""Running a user's own command as that user, although `space` runs as root."""

import contextlib
import os
import pwd
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from conformance.runner.session import on_interrupt

# `sudo` alone would lose the virtual environment, and every variable that the command needs.
WITH_SUDO = 'sudo -E env "PATH=$PATH"'

# The first would turn the SDK's calls off, and the second is a credential for E2B's own servers.
_MISLEADING = ("E2B_DEBUG", "E2B_ACCESS_TOKEN")
os.umask(_UMASK := os.umask(0o077))  # Reads the user's umask before `main` changes it.

_Start = Callable[[], "subprocess.Popen[bytes]"]


class Invoker(NamedTuple):
    uid: int
    gid: int
    groups: list[int]
    variables: dict[str, str]

    @classmethod
    def find(cls) -> "Invoker":
        uid, gid = os.getenv("SUDO_UID", ""), os.getenv("SUDO_GID", "")
        if not (uid.isdecimal() and gid.isdecimal()):
            return cls(os.getuid(), os.getgid(), os.getgroups(), {})
        try:
            account = pwd.getpwuid(int(uid))
        except KeyError:
            return cls(int(uid), int(gid), [], {})
        names = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}
        return cls(int(uid), int(gid), os.getgrouplist(account.pw_name, int(gid)), names)

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """Drops to the user's rights, because a path that they name may be a link to anywhere."""
        uid, gid, groups = os.geteuid(), os.getegid(), os.getgroups()
        if uid != 0 or self.uid == 0:
            yield
            return
        try:
            os.setgroups(self.groups)
            os.setegid(self.gid)
            os.seteuid(self.uid)
            yield
        finally:
            os.seteuid(uid)
            os.setegid(gid)
            os.setgroups(groups)

    def run(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        confined: Callable[[_Start], "subprocess.Popen[bytes]"],
    ) -> int:
        """Starts the command through `confined`, and returns its status as a shell would."""
        env = {n: v for n, v in os.environ.items() if not n.startswith(("SUDO_", *_MISLEADING))}
        env |= {**self.variables, **variables}
        ids: dict[str, Any] = {"user": self.uid, "group": self.gid, "extra_groups": self.groups}
        try:
            process = confined(lambda: subprocess.Popen(command, env=env, umask=_UMASK, **ids))
        except OSError as error:
            advice = f" To keep your PATH, use: {WITH_SUDO} space run" if self.variables else ""
            print(f"space: Cannot run {command[0]!r}: {error.strerror}.{advice}", file=sys.stderr)
            return 127 if isinstance(error, FileNotFoundError) else 126
        status = _wait(process)
        return status if status >= 0 else 128 - status


def _wait(process: "subprocess.Popen[bytes]") -> int:
    """Waits, and passes signals on. A terminal already sends Ctrl+C to the command itself."""

    def pass_on(number: int, _: object) -> None:
        if number != signal.SIGINT or not _is_in_the_foreground():
            process.send_signal(number)

    with on_interrupt(pass_on):
        return process.wait()


def _is_in_the_foreground() -> bool:
    try:
        with open("/dev/tty") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
