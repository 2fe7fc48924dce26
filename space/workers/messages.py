"""What the server and a data worker say to each other."""

from typing import NamedTuple, Self

from msgspec import Struct

from core.model import errors
from core.model.settings import Settings
from core.sandboxes.index import Reachable

GRACE = 2  # Seconds that open requests get when the server stops.


class Start(NamedTuple):
    """A worker reads this from its standard input, where no one else can see its secrets."""

    settings: Settings
    url: str
    node_id: str | None
    log_form: str
    workers: int
    number: int  # From 1. It is the worker's row in each sandbox's tally.
    descriptors: list[int]  # The sockets for these messages, for loans and for connections.


class Error(Struct):
    kind: str
    details: list[str]

    @classmethod
    def of(cls, error: errors.SpaceError) -> Self:
        return cls(type(error).__name__, list(error.args))

    def __call__(self) -> errors.SpaceError:
        error: errors.SpaceError = getattr(errors, self.kind)(*self.details)
        return error


# Server to worker


class Lend(Struct, tag=True):
    """The server sends the sandbox's network namespace and tally first, on the socket for loans."""

    sandbox: Reachable


class Recall(Struct, tag=True):
    """See `core.machines.loans.Borrower`."""

    sandbox_id: str
    refusal: Error | None


class Pace(Struct, tag=True):
    """The teams that the server's own scheduler paces."""

    teams: set[str]


ToWorker = Lend | Recall | Pace


# Worker to server


class Ready(Struct, tag=True):
    pass


class Borrow(Struct, tag=True):
    """If the sandbox is awake, a `Lend` comes before the answer."""

    sandbox_id: str


class Note(Struct, tag=True):
    """A line about a process, for the sandbox's own log."""

    team_id: str
    sandbox_id: str
    message: str


class NoteFailure(Note, tag=True):
    status: int | None
    argv: list[str]


class CollectOomKills(Struct, tag=True):
    sandbox_id: str


class Measure(Struct, tag=True):
    sandbox_id: str


ToServer = Ready | Borrow | Note | NoteFailure | CollectOomKills | Measure
