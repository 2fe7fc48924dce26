"""What the host asks of a guest, and the types that the guest's answers must have."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from core.model.errors import InvalidRequest

MAX_ARGUMENT = 128 * 1024 - 1  # The kernel's limit on one argument or variable.
OUT_OF_MEMORY = "the sandbox ran out of memory, and the kernel killed a process"

Pid = Annotated[int, Meta(ge=1, le=2**22)]
Size = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Mode = Annotated[int, Meta(ge=0, le=0xFFFF)]
Path = Annotated[str, Meta(max_length=4096)]
Selector = int | str  # A pid or a tag.


class TerminalSize(NamedTuple):
    columns: int
    rows: int


class Command(Struct, frozen=True):
    argv: list[str]
    env: dict[str, str] = {}
    cwd: str | None = None
    user: str | None = None
    tag: str | None = None
    stdin: bool = False
    terminal: TerminalSize | None = None
    lifetime: float | None = None

    def __post_init__(self) -> None:
        if not self.argv or not self.argv[0]:
            raise InvalidRequest("the command is empty")
        for argument in self.argv:
            _check_argument(argument, "the command")
        check_environment(self.env)


def check_environment(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        if not name or "=" in name:
            raise InvalidRequest(f"{name[:100]!r} cannot be the name of an environment variable")
        _check_argument(f"{name}={value}", f"environment variable {name[:100]!r}")


def _check_argument(text: str, what: str) -> None:
    if "\0" in text:
        raise InvalidRequest(f"{what} contains a NUL character")
    if len(text.encode()) > MAX_ARGUMENT:
        raise InvalidRequest(f"{what} is over Linux's limit of 128 KiB: put the text in a file")


class RunningCommand(Struct, frozen=True):
    pid: Pid
    argv: Annotated[list[str], Meta(min_length=1)]
    env: dict[str, str]
    cwd: str | None
    tag: str | None


class Started(Struct, frozen=True):
    pid: int


class Output(Struct, frozen=True):
    stream: Literal["stdout", "stderr", "terminal"]
    data: bytes


class Ended(Struct, frozen=True, omit_defaults=True):
    status: Annotated[int, Meta(ge=-64, le=255)]  # If negative, the signal that ended it.
    timed_out: bool
    out_of_memory: bool = False  # It failed, and the kernel killed a process for memory meanwhile.


ProcessEvent = Started | Output | Ended


class Usage(Struct, frozen=True, omit_defaults=True):
    """Sizes are in bytes."""

    cpu_seconds: Annotated[float, Meta(ge=0, le=2**53)]  # Since the machine booted.
    memory_used: Size
    memory_cache: Size
    memory_total: Size
    disk_used: Size
    disk_total: Size
    unflushed: Size  # Only a microVM reports this.
    oom_kills: Count = 0  # Since the machine booted.


class Entry(Struct, frozen=True):
    """A file as `lstat` sees it. A symlink adds its resolved target, and that target's mode."""

    path: str
    mode: Mode
    size: Size
    owner: str
    group: str
    modified: int  # Microseconds since the epoch.
    metadata: dict[str, str]
    target: str | None = None
    target_mode: Mode | None = None


class Watch(Struct, frozen=True):
    path: str
    user: str | None
    recursive: bool
    describe: bool
    network_mounts: bool


class Change(Struct, frozen=True):
    kind: Literal["create", "write", "remove", "rename", "chmod"]
    name: str
    entry: Entry | None = None
