"""The service process.Process: commands and PTYs."""

import contextlib
import signal
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Annotated

from msgspec import Meta, field

from core.guest import model
from core.model.errors import DeadlineExceeded, InvalidRequest
from e2b_compat.bodies import Message, present
from e2b_compat.envd import rpc
from e2b_compat.envd.codecs import MAX_ITEMS, Listing, Reply
from e2b_compat.envd.rpc import Call

_Cells = Annotated[int, Meta(ge=0, le=65535)]
_Tag = Annotated[str, Meta(max_length=1024)]

# Protobuf's JSON may give an enum by name or by number.
_SIGNALS: dict[str | int, signal.Signals] = {
    "SIGNAL_SIGKILL": signal.SIGKILL,
    "SIGNAL_SIGTERM": signal.SIGTERM,
    9: signal.SIGKILL,
    15: signal.SIGTERM,
}
_FIELDS = {"stdout": "stdout", "stderr": "stderr", "terminal": "pty"}
_KEEPALIVE: Reply = {"event": {"keepalive": {}}}


class Size(Message):
    cols: _Cells = 0
    rows: _Cells = 0


class Pty(Message):
    size: Size = field(default_factory=Size)

    def for_guest(self) -> model.TerminalSize:
        return model.TerminalSize(self.size.cols, self.size.rows)


class Config(Message):
    cmd: str
    args: Annotated[list[str], Meta(max_length=MAX_ITEMS)] = field(default_factory=list)
    envs: Annotated[dict[str, str], Meta(max_length=MAX_ITEMS)] = field(default_factory=dict)
    cwd: str | None = None


class Start(Message):
    process: Config
    pty: Pty | None = None
    tag: _Tag | None = None
    stdin: bool | None = None


class Selector(Message):
    pid: Annotated[int, Meta(ge=0, lt=2**32)] | None = None
    tag: _Tag | None = None


class Selected(Message):
    process: Selector

    @property
    def selector(self) -> model.Selector:
        match self.process:
            case Selector(pid=int(pid), tag=None):
                return pid
            case Selector(pid=None, tag=str(tag)):
                return tag
        raise InvalidRequest("name the process by either pid or tag")


class Input(Message):
    stdin: bytes | None = None
    pty: bytes | None = None


class SendInput(Selected):
    input: Input


class SendSignal(Selected):
    signal: str | int


class Update(Selected):
    pty: Pty | None = None


class InputData(Message):
    input: Input


class StreamInput(Message):
    start: Selected | None = None
    data: InputData | None = None


def _start(call: Call, request: Start) -> AsyncGenerator[Reply, None]:
    config = request.process
    command = model.Command(
        argv=[config.cmd, *config.args],
        env=config.envs,
        cwd=config.cwd,
        user=call.user,
        tag=request.tag,
        stdin=request.stdin is not False,
        terminal=request.pty.for_guest() if request.pty else None,
        lifetime=call.timeout,  # The deadline of this call is also the process's deadline.
    )
    return _events(call.guest.start(command), owns_deadline=True)


def _connect(call: Call, request: Selected) -> AsyncGenerator[Reply, None]:
    return _events(call.guest.attach(request.selector), owns_deadline=False)


async def _events(
    events: AsyncGenerator[model.ProcessEvent, None], *, owns_deadline: bool
) -> AsyncGenerator[Reply, None]:
    async with contextlib.aclosing(events):
        async for event in events:
            match event:
                case model.Output():
                    yield {"event": {"data": {_FIELDS[event.stream]: event.data}}}
                case model.Started():
                    yield {"event": {"start": {"pid": event.pid}}}
                case model.Ended(timed_out=True) if owns_deadline:
                    raise DeadlineExceeded("the command ran past its deadline")
                case model.Ended():
                    yield {"event": {"end": _ending(event)}}


def _ending(ended: model.Ended) -> dict[str, object]:
    exited = (status := ended.status) >= 0
    text = f"exit status {status}" if exited else f"signal: {signal.strsignal(-status)}".lower()
    ending: dict[str, object] = {"exitCode": max(status, -1), "exited": exited, "status": text}
    error = f"{text}: {model.OUT_OF_MEMORY}" if ended.out_of_memory else text
    return ending | {"error": error} if status else ending


async def _list(call: Call, _: Message) -> Listing:
    def render(command: model.RunningCommand) -> Reply:
        program, *arguments = command.argv
        config = {"cmd": program, "args": arguments, "envs": command.env, "cwd": command.cwd}
        return present(pid=command.pid, tag=command.tag, config=present(**config))

    return Listing("processes", call.guest.processes(), render)


async def _send(
    call: Call, selector: model.Selector, given: Input, stream: AsyncIterator[bytes] | None = None
) -> None:
    if (given.stdin is None) == (given.pty is None):
        raise InvalidRequest("input must have either stdin or pty")
    data = stream or given.stdin or given.pty or b""
    await call.guest.send_input(selector, data, terminal=given.pty is not None)


async def _send_input(call: Call, request: SendInput, stream: AsyncIterator[bytes] | None) -> None:
    await _send(call, request.selector, request.input, stream)


async def _stream_input(call: Call, requests: AsyncIterator[StreamInput]) -> None:
    selector = None
    async for request in requests:
        if request.start:
            selector = request.start.selector
        elif request.data:
            if selector is None:
                raise InvalidRequest("the stream must begin with start, naming the process")
            await _send(call, selector, request.data.input)


async def _close_stdin(call: Call, request: Selected) -> None:
    await call.guest.close_input(request.selector)


async def _send_signal(call: Call, request: SendSignal) -> None:
    if request.signal not in _SIGNALS:
        raise InvalidRequest("signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM")
    await call.guest.signal(request.selector, _SIGNALS[request.signal])


async def _update(call: Call, request: Update) -> None:
    if request.pty:
        await call.guest.resize(request.selector, request.pty.for_guest())


METHODS: dict[str, rpc.Method] = {
    "Start": rpc.server_stream(Start, _start, _KEEPALIVE),
    "Connect": rpc.server_stream(Selected, _connect, _KEEPALIVE),
    "List": rpc.unary(Message, _list),
    "SendInput": rpc.send_input(SendInput, _send_input),
    "StreamInput": rpc.client_stream(StreamInput, _stream_input),
    "CloseStdin": rpc.unary(Selected, _close_stdin),
    "SendSignal": rpc.unary(SendSignal, _send_signal),
    "Update": rpc.unary(Update, _update),
}
