"""Running a command in a sandbox, connected to this process's streams or terminal."""

import base64
import contextlib
import json
import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator

import typer

from core.model.errors import HostError, SpaceError, Unavailable
from space.cli.remote.client import Client, Json, Refused, path

_RECONNECTS = 30
_FAILED_HERE = 125  # The status that `env` and `timeout` also use for their own failures.


class _Run:
    def __init__(self, client: Client, sandbox: str, body: Json) -> None:
        self._client, self._commands = client, path("sandboxes", sandbox, "commands")
        self._stream = client.events(
            "POST", self._commands, content=json.dumps({**body, "lossless": True})
        )
        self._last_id, self.started = next(self._stream)
        self._path = self._commands + path(self.started["id"])

    def events(self) -> Iterator[Json]:
        """Yields events up to the exit. If the connection breaks, it resumes where it stopped."""
        tries_left = _RECONNECTS
        while True:
            try:
                for event_id, event in self._stream:
                    if event["type"] == "error":
                        raise Refused(event["error"])
                    self._last_id, tries_left = event_id, _RECONNECTS
                    yield event
                    if event["type"] == "exit":
                        return
                raise Unavailable("the command's output broke off")
            except (Unavailable, Refused) as error:
                tries_left -= 1
                if not tries_left or (isinstance(error, Refused) and not error.retry):
                    raise
            time.sleep(1)
            resuming = {"Last-Event-ID": self._last_id}
            self._stream = self._client.events("GET", f"{self._path}/output", headers=resuming)

    def tell(self, method: str, what: str, **arguments: object) -> bool:
        """Sends the command a request. Returns False if it has ended or stopped listening."""
        with contextlib.suppress(SpaceError):
            self._client.call(method, f"{self._path}/{what}", **arguments)
            return True
        return False

    def signal_all(self, name: str) -> bool:
        """Signals the whole process group, as a terminal does, so that no child keeps running."""
        kill = ["/bin/bash", "-c", f"kill -s {name} -- -{int(self.started['pid'])}"]
        with contextlib.suppress(SpaceError):
            if self._client.succeeds(self._commands, kill, "root"):
                return True
        return self.tell("POST", "signal", json={"signal": name})

    def pass_input(self) -> None:
        """Stops at the first failure, because input with a gap would be worse than none."""
        while chunk := os.read(sys.stdin.fileno(), 2**20):
            try:
                self._client.call("POST", f"{self._path}/input", content=chunk)
            except SpaceError as error:
                if isinstance(error, Unavailable) or getattr(error, "retry", False):
                    print(f"space: ending it, as its input broke off: {error}", file=sys.stderr)
                    self._kill()
                return
        self.tell("DELETE", "input")

    def pass_keys(self) -> None:
        while keys := os.read(sys.stdin.fileno(), 2**16):
            self.tell("POST", "input", content=keys)

    def _kill(self) -> None:
        for _ in range(_RECONNECTS):
            if self.signal_all("SIGKILL"):
                return
            time.sleep(1)


def execute(
    client: Client, sandbox: str, words: list[str], options: Json, *, stdin: bool, as_json: bool
) -> int:
    script = words[0] if len(words) == 1 else shlex.join(words)
    run = _Run(client, sandbox, {**options, "command": script, "stdin": stdin})
    if stdin:
        _in_background(run.pass_input)

    def pass_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second signal ends this process.
        name = signal.Signals(number).name
        _in_background(lambda: run.signal_all(name))

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, pass_signal)
    if as_json:
        print(json.dumps(run.started), flush=True)
    end, is_whole = _show(run, as_json=as_json)
    if end["timed_out"]:
        run.signal_all("SIGKILL")
        print("space: it was killed at its timeout.", file=sys.stderr)
    if end.get("out_of_memory"):
        print("space: the sandbox ran out of memory, and a process was killed.", file=sys.stderr)
    if not is_whole:  # A script must not take part of the output for all of it.
        raise SpaceError(f"some output may be missing. The command's status was {end['status']}.")
    return int(end["status"])


def shell(client: Client, sandbox: str, options: Json) -> int:
    if sys.platform == "win32" or not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise HostError("A shell needs a Unix terminal. Try `space sandboxes exec`.")
    import termios
    import tty

    def size() -> Json:
        columns, rows = os.get_terminal_size()
        return {"columns": columns or 80, "rows": rows or 24}

    def resize(*_: object) -> None:
        _in_background(lambda: run.tell("PUT", "size", json=size()))

    run = _Run(client, sandbox, {**options, "command": ["/bin/bash", "-l"], "terminal": size()})
    signal.signal(signal.SIGWINCH, resize)
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setraw(sys.stdin, termios.TCSADRAIN)
        _in_background(run.pass_keys)
        return int(_show(run, as_json=False)[0]["status"])
    finally:
        run.tell("POST", "signal", json={"signal": "SIGHUP"})
        with contextlib.suppress(termios.error):  # The terminal may have gone.
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


@contextlib.contextmanager
def failing_with_125() -> Iterator[None]:
    """Gives SPACE's own failures status 125, to tell them from the remote command's status."""
    try:
        yield
    except SpaceError as error:
        print(f"space: {error}", file=sys.stderr)
        raise typer.Exit(_FAILED_HERE) from None


def _show(run: _Run, *, as_json: bool) -> tuple[Json, bool]:
    """Prints the output. Returns the `exit` event, and whether all of the output arrived."""
    is_whole = True
    try:
        for event in run.events():
            is_whole &= event["type"] != "missed"
            if as_json:
                print(json.dumps(event), flush=True)
            elif event["type"] == "output":
                stream = (sys.stderr if event["stream"] == "stderr" else sys.stdout).buffer
                text = event.get("text")
                stream.write(base64.b64decode(event["base64"]) if text is None else text.encode())
                stream.flush()
    except BrokenPipeError:  # As in a local pipeline, the writer ends with its reader.
        run.signal_all("SIGTERM")
        raise
    return event, is_whole


def _in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()
