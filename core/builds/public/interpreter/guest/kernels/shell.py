"""A persistent Bash process that runs one script at a time.

The shell is interactive, so that an interrupt ends the script and not the shell. It has pipes
instead of a terminal, so that stderr stays separate and no program pages, colours or prompts.
"""

import asyncio
import contextlib
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..pipes import OutputPipe

_BASH = ("bash", "--norc", "--noediting", "+m", "+H", "+o", "history", "-i")
_REPORT = "{ __report; } 2> /dev/null"
_SETUP = """
unset HISTFILE; PS2=
__report() {{ echo "$__run $?" >&{reports}; set +e; PS1=; PROMPT_COMMAND='{report}'; }}
exec 2>&{stderr}
"""


class Shell:
    def __init__(self, script_file: Path, on_output: Callable[[str, str], None]) -> None:
        self._script_file = script_file
        self._loop = asyncio.get_running_loop()
        self._runs = 0
        self._status: asyncio.Future[int] = self._loop.create_future()
        self.has_ended = False

        self._pipes = [OutputPipe(partial(on_output, name)) for name in ("stdout", "stderr")]
        self._pipes.append(OutputPipe(self._take_reports))
        stdout, stderr, reports = (pipe.writing for pipe in self._pipes)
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
        for pipe in self._pipes:
            pipe.drain()
        return status

    def _take_reports(self, text: str) -> None:
        for report in text.splitlines():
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
