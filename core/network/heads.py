"""Reads and writes the heads of HTTP/1 messages, and says how their bodies end (RFC 9112).

A relay passes on whatever honest programs send. llhttp refuses some of that, such as a method that
it does not know, and h11 would double the gateway's work. Tests check that this reads as h11 does.
"""

import enum
import re
from typing import NamedTuple

from core.network.messages import BadMessage, Headers, Request, Response, without

BLANK_LINE = re.compile(rb"\n\r?\n")

# The quantifiers are possessive, so no input makes a match backtrack.
_TOKEN, _TEXT = rb"[-!#$%&'*+.^_`|~0-9A-Za-z]++", rb"[^\0\n\v\f\r]*+"
_REQUEST_LINE = re.compile(rb"(%b) ([!-~]++) HTTP/(\d\.\d)\r?\n" % _TOKEN)
_STATUS_LINE = re.compile(rb"HTTP/(\d\.\d) ([1-9]\d\d)(?: (%b))?\r?\n" % _TEXT)
_FIELD = re.compile(rb"(%b):(%b)\r?\n" % (_TOKEN, _TEXT))
_FIELDS = re.compile(rb"(?:%b:%b\r?\n)*+\r?\n" % (_TOKEN, _TEXT))
_FOLD = re.compile(rb"\r?\n[ \t]++")
_LENGTH = re.compile(rb"\d{1,20}")


class Unsized(enum.Enum):
    CHUNKED = enum.auto()
    UNTIL_CLOSE = enum.auto()


Length = int | Unsized


class Terms(NamedTuple):
    """What a message's headers say about the connection."""

    length: Length | None
    closes: bool


def read_request(head: bytes) -> Request:
    if not (line := _REQUEST_LINE.match(head)):
        raise BadMessage("the request line is malformed")
    return _with_one_host(Request(line[1], line[2], read_fields(head[line.end() :]), line[3]))


def read_response(head: bytes) -> Response:
    if not (line := _STATUS_LINE.match(head)):
        raise BadMessage("the status line is malformed")
    return Response(int(line[2]), read_fields(head[line.end() :]), line[3] or b"", line[1])


def read_fields(section: bytes) -> Headers:
    if not (_FIELDS.fullmatch(section) or _FIELDS.fullmatch(section := _FOLD.sub(b" ", section))):
        raise BadMessage("a header is malformed")
    return [(name, value.strip()) for name, value in _FIELD.findall(section)]


def write_request(request: Request) -> bytes:
    line = b"%b %b HTTP/1.1\r\n" % (request.method, request.target)
    if not _REQUEST_LINE.fullmatch(line):
        raise BadMessage("the request line is malformed")
    return line + write_fields(_with_one_host(request).headers)


def write_response(response: Response) -> bytes:
    line = b"HTTP/1.1 %d %b\r\n" % (response.status, response.reason)
    if not _STATUS_LINE.fullmatch(line):
        raise BadMessage("the status line is malformed")
    return line + write_fields(response.headers)


def write_fields(fields: Headers) -> bytes:
    """Refuses fields that would be read back as anything else."""
    fields = [(name, value.strip(b" \t")) for name, value in fields]
    section = b"".join([b"%b: %b\r\n" % field for field in fields]) + b"\r\n"
    if read_fields(section) != fields:
        raise BadMessage("a header is malformed")
    return section


def terms_of(head: Request | Response) -> Terms:
    """Also respells the headers that frame the body, so that no one can read them differently."""
    codings, lengths, closes = [], [], head.version < b"1.1"
    for name, value in head.headers:
        match name.lower():
            case b"transfer-encoding":
                codings.append(value)
            case b"content-length":
                lengths += value.split(b",")
            case b"connection":
                closes |= b"close" in map(bytes.strip, value.lower().split(b","))
    if len(lengths) > 1 and len(same := set(map(bytes.strip, lengths))) == 1:
        _respell(head, b"content-length", (lengths := [*same])[0])
    if len(lengths) > 1 or (lengths and not _LENGTH.fullmatch(lengths[0])):
        raise BadMessage("Content-Length is not one number")
    if not codings:
        return Terms(int(lengths[0]) if lengths else None, closes)
    if [each.lower() for each in codings] != [b"chunked"]:
        raise BadMessage("Transfer-Encoding is not chunked")
    if codings != [b"chunked"]:
        _respell(head, b"transfer-encoding", b"chunked")
    return Terms(Unsized.CHUNKED, closes)


def _respell(head: Request | Response, name: bytes, value: bytes) -> None:
    head.headers = [*without(head.headers, name), (name, value)]


def _with_one_host(request: Request) -> Request:
    count = [name.lower() for name, _ in request.headers].count(b"host")
    if count > 1 or (not count and request.version == b"1.1"):
        raise BadMessage("the request does not have one Host header")
    return request
