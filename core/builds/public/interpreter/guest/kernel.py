"""One Jupyter kernel's process and sockets."""

import asyncio
import contextlib
import functools
import itertools
import logging
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import zmq.asyncio
from jupyter_client.asynchronous import AsyncKernelClient
from jupyter_client.connect import write_connection_file

from . import environment, events, limits
from .assignments import Assignments
from .cell import Cell
from .errors import KernelFailed
from .languages import Language
from .pipes import OutputPipe

# Unix sockets where a kernel has them, because a sandbox's ports can be reached from outside it.
SOCKETS = Path("/run/interpreter")
_DIE_WITH_SERVER = ("setpriv", "--pdeathsig", "KILL")
_log = logging.getLogger(__name__)


class Kernel:
    """Runs one cell at a time. Call `start` once. The kernel cleans up when its process ends."""

    def __init__(self, language: Language, cwd: str) -> None:
        self._language = language
        self._cwd = cwd
        self._process: asyncio.subprocess.Process | None = None
        self._is_heard = asyncio.Event()
        self._cell: Cell | None = None
        self._request_id = ""
        self._pipes: dict[str, OutputPipe] = {}
        self._assignments: Assignments | None = None
        self._counts = itertools.count(1)
        self.is_executing = False  # A kernel ignores interrupts until it is executing.
        self.idle = asyncio.Event()  # This is also set when the process has ended.
        self.fate: str | None = None  # The reason why the process ended.

    async def start(self) -> None:
        try:
            await self._launch()
            async with asyncio.timeout(limits.START_SECONDS):
                # Messages that are published before we subscribe are lost, so ask until one comes.
                # Back off, since the kernel must answer every request before its first cell.
                began = next_ask = time.monotonic()
                while not (self._is_heard.is_set() or self.fate):
                    if (now := time.monotonic()) >= next_ask:
                        self._client.kernel_info()
                        next_ask = now + (now - began) / 4
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._is_heard.wait(), 0.2)
        except TimeoutError:
            self.kill(f"It did not answer in {limits.START_SECONDS} s.")
        except OSError as error:
            self.kill(f"{error}.")
        except BaseException:
            self.kill("Its start was cut short.")
            raise
        if self.fate:
            self.kill(self.fate)
            raise KernelFailed(
                f"The {self._language.name} kernel did not start. {self.fate} "
                "Check the context's directory, free memory, and packages that were replaced."
            )

    def submit(self, cell: Cell) -> None:
        if self._assignments and (code := self._assignments.code_for(cell.variables)):
            self._client.execute(code, silent=True, allow_stdin=False, stop_on_error=False)
        content = {
            "code": cell.code,
            "silent": False,
            "store_history": True,
            "user_expressions": {},
            "allow_stdin": False,
            "stop_on_error": False,
        }
        metadata = {"variables": cell.variables, "language": cell.language.name}
        request = self._client.session.msg("execute_request", content, metadata=metadata)
        self._drain_pipes()
        self._cell, self._request_id = cell, request["header"]["msg_id"]
        self.idle.clear()
        self._client.shell_channel.send(request)

    def interrupt(self) -> None:
        if self._language.is_on_the_jvm:
            self._client.control_channel.send(self._client.session.msg("interrupt_request", {}))
        else:
            self._signal(signal.SIGINT)

    def kill(self, reason: str) -> None:
        self.fate = self.fate or reason
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if self._process and self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    async def _launch(self) -> None:
        with contextlib.ExitStack() as resources:
            directory = tempfile.mkdtemp(dir=SOCKETS)
            resources.callback(shutil.rmtree, directory, ignore_errors=True)
            if program := self._language.assigning:
                self._assignments = Assignments(program, Path(directory, "variables"))
            is_tcp = self._language.is_on_the_jvm
            file, connection = write_connection_file(
                f"{directory}/connection.json",
                transport="tcp" if is_tcp else "ipc",
                ip="127.0.0.1" if is_tcp else f"{directory}/socket",
                key=os.urandom(16).hex().encode(),
            )
            sockets = zmq.asyncio.Context()
            resources.callback(sockets.destroy, linger=0)
            sockets.setsockopt(zmq.RCVHWM, 0)  # Or a burst of output would lose messages.
            sockets.setsockopt(zmq.RECONNECT_IVL, 20)
            self._client = AsyncKernelClient(context=sockets)
            self._client.load_connection_info(connection)
            for stream in () if self._language.reports_children else ("stdout", "stderr"):
                self._pipes[stream] = OutputPipe(functools.partial(self._emit_output, stream))
                resources.callback(os.close, self._pipes[stream].writing)
                resources.callback(self._pipes[stream].stop)
            resources.callback(self._pipes.clear)
            streams = {name: pipe.writing for name, pipe in self._pipes.items()}
            self._process = await asyncio.create_subprocess_exec(
                *_DIE_WITH_SERVER,
                *self._language.command,
                file,
                cwd=self._cwd,
                env={**os.environ, **environment.read(), "PWD": self._cwd},
                stdin=subprocess.DEVNULL,
                stdout=streams.get("stdout", subprocess.DEVNULL),
                stderr=streams.get("stderr", subprocess.DEVNULL),
                start_new_session=True,
            )
            self._life = asyncio.create_task(self._live(self._process, resources.pop_all()))

    async def _live(
        self, process: asyncio.subprocess.Process, resources: contextlib.ExitStack
    ) -> None:
        with resources:
            # Always read both channels, because a thread may print long after its cell has ended.
            channels = (self._client.iopub_channel, self._client.shell_channel)
            readers = [asyncio.create_task(self._read(channel)) for channel in channels]
            status = await process.wait()
            self.fate = self.fate or _explain(status)
            for reader in readers:
                reader.cancel()
            await asyncio.wait(readers)
            self._drain_pipes()
        self.idle.set()

    async def _read(self, channel: Any) -> None:
        while True:
            try:
                self._receive(await channel.get_msg())
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                _log.warning("Dropped a kernel's malformed message: %r", error)
            await asyncio.sleep(0)  # A flood of output must not starve the other requests.

    def _receive(self, message: dict[str, Any]) -> None:
        kind, content = message["msg_type"], message["content"]
        if kind == "status":
            self._is_heard.set()
        if not self._cell or message["parent_header"].get("msg_id") != self._request_id:
            return
        if kind != "stream":  # Send children's output before a result or the end of the cell.
            self._drain_pipes()
        if kind == "execute_input" and self._assignments:  # JJava counts the silent cells too.
            content["execution_count"] = next(self._counts)
        if kind == "stream" and self._language.splits_lines:
            for piece in filter(None, re.split("(\n)", content["text"])):
                self._emit_output(content["name"], piece)
        elif event := events.from_message(kind, content):
            self._cell.emit(event)
        if kind == "execute_input":
            self.is_executing = True
        elif kind == "status" and content["execution_state"] == "idle":
            self._cell, self.is_executing = None, False
            self.idle.set()

    def _drain_pipes(self) -> None:
        for pipe in self._pipes.values():
            pipe.drain()

    def _emit_output(self, stream: str, text: str) -> None:
        if self._cell:
            self._cell.emit(events.output(stream, text))


def _explain(status: int) -> str:
    if status == -signal.SIGKILL:
        return "It was killed, perhaps because the sandbox ran out of memory."
    if status < 0:
        return f"It ended with the signal {-status} ({signal.strsignal(-status)})."
    return f"It exited with the status {status}."
