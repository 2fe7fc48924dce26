"""Commands and terminals."""

import contextlib
import secrets
import signal
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.requests import Request

from core.api.streams import RESUMING, Event, EventStream, Missed, last_event_id
from core.guest import model
from core.guest.client import Guest
from core.model.errors import Forbidden, InvalidRequest, NotFound, SandboxGone, Unauthorized
from core.sandboxes.engine import Engine
from core.sandboxes.traffic import Traffic
from core.sandboxes.transcripts import Gap, Transcript, Transcripts
from core.teams.credentials import Caller
from core.web.access import READ_ONLY
from core.web.json_lists import HERE, JsonList
from core.web.routing import Injected, Routes, Strict, TeamId, To

routes = Routes("Commands")

_PIPED, _TERMINAL = "cmd_", "tty_"  # A command's id is also its tag in the guest.
_LOSSLESS = "_lossless"  # It is part of the id, so that it survives a restart of the server.
_SHELL = ("/bin/bash", "-l", "-c")

_Cells = Annotated[int, Meta(ge=1, le=65535)]


class TerminalSize(Strict):
    columns: _Cells = 80
    rows: _Cells = 24

    def for_guest(self) -> model.TerminalSize:
        return model.TerminalSize(self.columns, self.rows)


class NewCommand(Strict):
    command: Annotated[
        str | list[str],
        Meta(description="A script for a login bash, or a program and its arguments."),
    ]
    env: dict[str, str] = {}
    cwd: model.Path | None = None
    user: model.Path | None = None
    timeout: Annotated[float, Meta(gt=0, le=10**9, description="Seconds until a kill.")] | None = (
        None
    )
    stdin: Annotated[bool, Meta(description="Whether its input stays open.")] = False
    terminal: TerminalSize | None = None
    lossless: Annotated[
        bool, Meta(description="False drops output rather than wait for a reader that has stalled.")
    ] = True


class Input(Strict):
    offset: Annotated[
        Annotated[int, Meta(ge=0, le=2**53)] | None,
        Meta(description="How many bytes you have sent before these. It makes a repeat safe."),
    ] = None


class Signal(Strict):
    signal: Literal["SIGINT", "SIGTERM", "SIGKILL", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"]


class Command(Struct):
    id: str
    pid: int
    command: list[str]


class Commands(Struct):
    items: list[Command]


class Started(Event, tag="started"):
    id: str
    pid: int


class Output(Event, tag="output", omit_defaults=True):
    """Has `text` if the bytes are UTF-8, and `base64` if not."""

    stream: Literal["stdout", "stderr", "terminal"]
    text: str | None = None
    base64: bytes | None = None


class Exit(Event, tag="exit"):
    status: Annotated[int, Meta(description="After a signal, it is 128 plus the signal's number.")]
    timed_out: bool
    out_of_memory: Annotated[
        bool, Meta(description="It failed, and a process was killed for lack of memory meanwhile.")
    ]


CommandEvent = Started | Output | Exit | Missed


class Guests(Injected):
    """Reaches into the team's sandboxes."""

    traffic: Traffic
    caller: Caller

    def __post_init__(self) -> None:
        if self.caller.is_read_only:
            raise Forbidden(READ_ONLY)

    @contextlib.asynccontextmanager
    async def of(self, sandbox_id: str) -> AsyncIterator[Guest]:
        try:
            yield await self.traffic.own_guest(self.caller.team_id, sandbox_id)
        except Unauthorized as error:  # The guest has no such user. The caller's key is fine.
            raise InvalidRequest(str(error)) from None


@routes("POST /v1/sandboxes/{id}/commands", To.OWNER)
async def run_command(
    guests: Guests, transcripts: Transcripts, id: str, body: NewCommand
) -> EventStream[CommandEvent]:
    """Run a command, and stream its output. It carries on if the client leaves."""
    tag = (_TERMINAL if body.terminal else _PIPED) + secrets.token_hex(8)
    tag += _LOSSLESS if body.lossless else ""
    command = model.Command(
        argv=[*_SHELL, body.command] if isinstance(body.command, str) else body.command,
        env=({"TERM": "xterm-256color"} if body.terminal else {}) | body.env,
        cwd=body.cwd,
        user=body.user,
        tag=tag,
        stdin=body.stdin,
        terminal=body.terminal.for_guest() if body.terminal else None,
        lifetime=body.timeout,
    )
    async with guests.of(id) as guest:
        source = guest.start(command)
        transcript = await transcripts.start(id, tag, source, lossless=body.lossless)
    return EventStream(_events(tag, transcript, 0))


@routes("GET /v1/sandboxes/{id}/commands", To.OWNER)
async def list_commands(guests: Guests, id: str) -> JsonList[Commands]:
    """List this API's commands that are still running."""

    async def ours(guest: Guest) -> AsyncGenerator[list[Command], None]:
        async with contextlib.aclosing(guest.processes()) as batches:
            async for batch in batches:
                yield [Command(c.tag, c.pid, c.argv) for c in batch if c.tag and _is_ours(c.tag)]

    async with guests.of(id) as guest:
        return await JsonList.of(ours(guest), lambda each: each, {"items": HERE})


@routes("GET /v1/sandboxes/{id}/commands/{command}/output", To.OWNER, headers=RESUMING)
async def follow_command(
    engine: Engine,
    guests: Guests,
    transcripts: Transcripts,
    team: TeamId,
    request: Request,
    id: str,
    command: str,
) -> EventStream[CommandEvent]:
    """Stream a command's output, from its start or from an event."""
    after = last_event_id(request) or 0
    await engine.get(team, id)
    if (transcript := transcripts.get(id, _checked(command))) is None or transcript.trouble:
        try:
            async with guests.of(id) as guest:
                source, lossless = guest.attach(command), command.endswith(_LOSSLESS)
                transcript = await transcripts.rejoin(id, command, source, lossless=lossless)
        except (NotFound, SandboxGone) as error:
            if transcript is None:
                raise
            if transcript.trouble:  # The kept output is still sent, and ends with this error.
                transcript.trouble = error
    return EventStream(_events(command, transcript, after))


@routes("POST /v1/sandboxes/{id}/commands/{command}/input", To.OWNER, body_limit=None)
async def send_input(
    guests: Guests, id: str, command: str, query: Input, content: AsyncIterator[bytes]
) -> None:
    """Write to a command's input or terminal. Returns once the command has taken it all."""
    is_terminal, offset = _checked(command).startswith(_TERMINAL), query.offset
    async with guests.of(id) as guest:
        chunk: bytes | None = await anext(content, b"")  # An empty body still checks the command.
        while chunk is not None:
            await guest.send_input(command, chunk, terminal=is_terminal, offset=offset)
            offset = None if offset is None else offset + len(chunk)
            chunk = await anext(content, None)


@routes("DELETE /v1/sandboxes/{id}/commands/{command}/input", To.OWNER)
async def close_input(guests: Guests, id: str, command: str) -> None:
    """End a command's input."""
    async with guests.of(id) as guest:
        await guest.close_input(_checked(command))


@routes("POST /v1/sandboxes/{id}/commands/{command}/signal", To.OWNER)
async def send_signal(guests: Guests, id: str, command: str, body: Signal) -> None:
    """Send a command's own process a signal. Its children get none."""
    async with guests.of(id) as guest:
        await guest.signal(_checked(command), signal.Signals[body.signal])


@routes("PUT /v1/sandboxes/{id}/commands/{command}/size", To.OWNER)
async def resize_terminal(guests: Guests, id: str, command: str, body: TerminalSize) -> None:
    """Resize a command's terminal."""
    async with guests.of(id) as guest:
        await guest.resize(_checked(command), body.for_guest())


def _is_ours(tag: str) -> bool:
    return tag.startswith((_PIPED, _TERMINAL))


def _checked(command: str) -> str:
    if not _is_ours(command) or len(command) > 100:
        raise NotFound(f"there is no command {command[:100]!r}")
    return command


async def _events(
    tag: str, transcript: Transcript, after: int
) -> AsyncGenerator[tuple[int, CommandEvent], None]:
    async with contextlib.aclosing(transcript.read(after)) as entries:
        async for number, entry in entries:
            yield number, _render(tag, entry)


def _render(tag: str, entry: model.ProcessEvent | Gap) -> CommandEvent:
    match entry:
        case model.Started():
            return Started(tag, entry.pid)
        case model.Output():
            try:
                return Output(entry.stream, text=entry.data.decode())
            except UnicodeDecodeError:
                return Output(entry.stream, base64=entry.data)
        case model.Ended():
            status = entry.status if entry.status >= 0 else 128 - entry.status
            return Exit(status, entry.timed_out, entry.out_of_memory)
        case Gap():
            return Missed(entry.events)
