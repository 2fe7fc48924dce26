"""The messages between the server and the gateway."""

import re
from collections.abc import Mapping

from msgspec import Struct

from core.attachments.egress.policy import OperatorRules, Policy

DISTRUST = "the client left during or right after the handshake: it may not trust the gateway's CA"


class Decision(Struct, frozen=True):
    """One audit record. An `allowed` connection later gets a `closed` one, with byte counts."""

    time: int
    sandbox_id: str
    kind: str  # dns, tcp, tls, http or udp; or audit, for a gap in the log
    verdict: str  # allowed, refused, failed, closed or dropped
    rule: str
    name: str | None = None
    address: str | None = None
    port: int | None = None
    sent: int = 0
    received: int = 0
    secrets: tuple[str, ...] = ()

    @classmethod
    def gap(cls, time: int, sandbox_id: str, reason: str, counts: Mapping[str, int]) -> "Decision":
        """Makes a record that marks missing ones. `counts` is empty if their number is unknown."""
        amounts = ", ".join(f"{count} {what}" for what, count in counts.items())
        rule = f"{reason}: {amounts or 'some records may be missing'}"
        return cls(time, sandbox_id, "audit", "dropped", rule)

    @property
    def missing(self) -> int | None:
        """The number of missing records, if this record marks a gap of known size."""
        if self.verdict != "dropped":
            return None
        return sum(map(int, re.findall("[0-9]+", self.rule.rpartition(": ")[2]))) or None


class Delivery(Struct):
    """A batch of one sandbox's audit records. It keeps its id if it has to be sent again."""

    id: str
    team_id: str
    sandbox_id: str
    decisions: list[Decision]


# Server to gateway


class Configure(Struct, tag=True):
    operator: OperatorRules
    uid: int


class Attach(Struct, tag=True):
    """The server sends the sandbox's two sockets first, on the channel for descriptors."""

    sandbox_id: str
    team_id: str
    policy: Policy


class Update(Struct, tag=True):
    sandbox_id: str
    policy: Policy


class Detach(Struct, tag=True):
    """The answer says whether the server now has all of the sandbox's decisions."""

    sandbox_id: str


class Pace(Struct, tag=True):
    """The teams that the server's own scheduler paces."""

    teams: set[str]


# Gateway to server


class Issue(Struct, tag=True):
    name: str  # The host name that the gateway needs a certificate for.
    team_id: str


class Fill(Struct, tag=True):
    """Asks for these headers of the sandbox's rule for `host`, with their secrets filled in."""

    sandbox_id: str
    host: str
    headers: list[str]


class Audit(Struct, tag=True):
    """The server answers once it holds the records, without waiting for the database."""

    deliveries: list[Delivery]


class Carried(Struct, tag=True):
    """The bytes that sandboxes have sent and received since the last such message."""

    counts: list[tuple[str, str, int, int]]  # The team, the sandbox, and those two numbers.


Request = Configure | Attach | Update | Detach | Pace | Issue | Fill | Audit | Carried
