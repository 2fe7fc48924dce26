"""A persistent Bash process that runs one script at a time.

The shell is interactive, so that an interrupt ends the script and not the shell. It has pipes
instead of a terminal, so that stderr stays separate and no program pages, colours or prompts.
"""

import asyncio
import codecs
import contextlib
import fcntl
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

_BASH = ("bash", "--norc", "--noediting", "+m", "+H", "+o", "history", "-i")
_REPORT = "{ __report; } 2> /dev/null"
_SETUP = """
unset HISTFILE; PS2=
__report() {{ echo "$__run $?" >&{reports}; set +e; PS1=; PROMPT_COMMAND='{report}'; }}
exec 2>&{stderr}
"""
_LOWEST_FD = 100  # Above the descriptors that scripts usually redirect.
_PIPE_BYTES = 1024 * 1024


class Shell:
    def __init__(self, script_file: Path, on_output: Callable[[str, str], None]) -> None:
        self._script_file = script_file
        self._on_output = on_output
        self._loop = asyncio.get_running_loop()
        self._runs = 0
        self._status: asyncio.Future[int] = self._loop.create_future()
        self._readers: dict[int, Callable[[bytes], None]] = {}
        self.has_ended = False

        stdout, stderr = (self._pipe(self._decoding(name)) for name in ("stdout", "stderr"))
        reports = self._pipe(self._take_reports)
        commands, self._commands = os.pipe()
        self._process = subprocess.Popen(
            _BASH,
            stdin=commands,
            stdout=stdout,
            stderr=subprocess.DEVNULL,  # This hides the prompt, until `_SETUP` redirects it.
            pass_fds=(stderr, reports),
        )
        for fd in (commands, stdout, stderr, reports):
            os.close(fd)
        self._pidfd = os.pidfd_open(self._process.pid)
        self._loop.add_reader(self._pidfd, self._end)
        setup = _SETUP.format(reports=reports, stderr=stderr, report=_REPORT)
        os.write(self._commands, f"PS1=\n{setup}{_REPORT}\n".encode())

    async def run(self, script: str) -> int:
        """Returns the script's status, or the shell's if it has ended."""
        if self.has_ended:
            return self._process.returncode
        self._script_file.write_text(script + "\n", encoding="utf-8")
        self._runs += 1
        self._status = self._loop.create_future()
        # An interrupt skips the rest of this line, and PROMPT_COMMAND then reports the status.
        line = f"__run={self._runs}; source {self._script_file} < /dev/null; {_REPORT}\n"
        with contextlib.suppress(BrokenPipeError):
            os.write(self._commands, line.encode())
        status = await self._status
        for fd in list(self._readers):
            self._read(fd)
        return status

    def _pipe(self, reader: Callable[[bytes], None]) -> int:
        ours, low = os.pipe()
        theirs = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _LOWEST_FD)
        os.close(low)
        os.set_blocking(ours, False)
        self._readers[ours] = reader
        # Read between scripts too, or a job in the background would stall on a full pipe.
        self._loop.add_reader(ours, self._read, ours)
        return theirs

    def _read(self, fd: int) -> None:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(fd, _PIPE_BYTES):
                self._readers[fd](data)
            else:
                del self._readers[fd]
                self._loop.remove_reader(fd)
                os.close(fd)

    def _decoding(self, stream: str) -> Callable[[bytes], None]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        return lambda data: self._on_output(stream, decoder.decode(data))

    def _take_reports(self, data: bytes) -> None:
        for report in data.decode().splitlines():
            run, _, status = report.partition(" ")
            if run == str(self._runs) and not self._status.done():
                self._status.set_result(int(status))

    def _end(self) -> None:
        self.has_ended = True
        self._loop.remove_reader(self._pidfd)
        os.close(self._pidfd)
        os.close(self._commands)
        status = self._process.wait()
        if not self._status.done():
            self._status.set_result(status)
