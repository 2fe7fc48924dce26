"""The protocol between host and agent. No I/O happens here, and both sides import it.

A frame is one byte of `Kind`, a four-byte big-endian length, and the payload. A TCP connection
carries one call at a time, so TCP's own window is each stream's flow control:

    host    CALL {"op": ..., arguments}    then, for a call with a body: DATA* END
    agent   (EVENT | DATA | STDOUT | STDERR | TERMINAL)*    then DONE or FAIL

The host cancels a call by closing its connection. The agent may FAIL before a body has ended; it
then skips the rest.
"""

import enum
import struct

VERSION = 2
PORT = 49983  # E2B reserves this port, so no user's service expects to have it.

CHUNK = 256 * 1024
MAX_PAYLOAD = 4 * 1024 * 1024

HEADER = struct.Struct("!BI")


class Kind(enum.IntEnum):
    CALL = 1
    DATA = 2
    END = 3
    EVENT = 4
    STDOUT = 5
    STDERR = 6
    TERMINAL = 7
    DONE = 8
    FAIL = 9


class Fault(enum.StrEnum):
    """The `fault` of a FAIL frame, which also has a `message`."""

    INVALID = "invalid"
    UNKNOWN_USER = "unknown_user"
    NOT_FOUND = "not_found"
    EXISTS = "exists"
    DISK_FULL = "disk_full"
    EXHAUSTED = "exhausted"
    FAILED = "failed"


class Refusal(Exception):
    """Raised in the agent to end a call with FAIL."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


def frame(kind: Kind, payload: bytes | memoryview = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload


def parse_header(data: bytes) -> tuple[Kind, int]:
    """Raises ValueError if the kind is unknown or the payload is too long."""
    code, length = HEADER.unpack_from(data)
    if length > MAX_PAYLOAD:
        raise ValueError(f"a frame of {length} bytes is over the limit of {MAX_PAYLOAD}")
    return Kind(code), length
