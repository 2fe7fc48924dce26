"""Each target takes any bytes. It raises only if a parser has done something that it must not."""

import asyncio
import contextlib
import io
import json
import os
import ssl
import struct
import types
from ipaddress import ip_address
from pathlib import Path

import dns.message
import h11
import httpx
import zstandard

from core.attachments.egress.gateway import lookups, sniff
from core.attachments.egress.judge import Verdict
from core.guest import connection
from core.guest.agent import wire
from core.guest.client import Guest
from core.guest.model import Command, Watch
from core.model.errors import InvalidRequest, SpaceError, Unrestorable
from core.model.hostnames import host_name
from core.network import http1
from core.network.messages import End, Request
from core.storage import pack
from e2b_compat.envd import codecs, envelopes, filesystem, large_input, process
from e2b_compat.envd.multipart import MultipartReader
from tests.harness.scripted import Script

FOUND = Path(__file__).with_name("found")

_run = asyncio.new_event_loop().run_until_complete


def _pieces(data):
    """The first byte chooses how the rest is cut up."""
    size = 1 + 3 * data[0] if data else 1
    return [data[at : at + size] for at in range(1, len(data), size)]


async def _stream(chunks):
    for chunk in chunks:
        yield chunk


async def _drain(stream):
    return [each async for each in stream]


# Connect: envelopes, the messages in them, and input that is decoded as it arrives.

_SEND_INPUT = codecs.Binary("/process.Process/SendInput")
_SHAPES = [
    (codecs.Binary("/process.Process/Start"), process.Start),
    (codecs.Binary("/process.Process/StreamInput"), process.StreamInput),
    (codecs.Binary("/process.Process/SendSignal"), process.SendSignal),
    (codecs.Binary("/filesystem.Filesystem/ListDir"), filesystem.ListDir),
    (codecs.Json(), process.Start),
]


def connect(data):
    reader, found = envelopes.Reader(), []
    with contextlib.suppress(InvalidRequest):
        for piece in _pieces(data):
            found += reader.feed(piece)
        reader.finish()
        again = (envelopes.message(each, is_compressed=flag) for each, flag in found)
        assert b"".join(again) == data[1:]
    for payload, _ in found[:4]:
        for codec, shape in _SHAPES:
            with contextlib.suppress(InvalidRequest):
                codec.decode(payload, shape)
    for codec in (codecs.Json(), _SEND_INPUT):
        _check_large_input(codec, data)


def _check_large_input(codec, data):
    """What is taken piece by piece must be what the whole message says, if that parses."""
    first, *rest = _pieces(data) or [b""]
    with contextlib.suppress(InvalidRequest):
        emptied, stream = large_input.split(codec, first, _stream(rest))
        head, given = codec.decode(emptied, process.SendInput), b"".join(_run(_drain(stream)))
        whole = codec.decode(data[1:], process.SendInput)
        assert head.process == whole.process
        if (whole.input.stdin is None) != (whole.input.pty is None):
            assert given == (whole.input.stdin or whole.input.pty or b"")


_CONNECT_SEEDS = [
    b"\1" + envelopes.message(b'\n\x13\n\x04true\x12\x01a\x1a\x06\n\x01A\x12\x01b"\x00\x20\x01'),
    b"\7" + envelopes.message(b'{"process":{"cmd":"a","envs":{"A":"b"}},"pty":{}}') * 2,
    b"\3\n\x02\x08\x07\x12\x0a\n\x08to stdin",
    b'\x0d{"process":{"pid":1},"input":{"stdin":"AA\\/A\\u002BAA="}}',
]

# Multipart

_MULTIPART = "multipart/form-data; boundary=XyZ"


def multipart(data):
    async def parts(chunks):
        reader, found = MultipartReader(_MULTIPART, _stream(chunks)), []
        with contextlib.suppress(InvalidRequest):
            while part := await reader.next_part():
                found.append((part, b"".join(await _drain(reader.content()))))
            return found
        return None

    cut, whole = _run(parts(_pieces(data))), _run(parts([data[1:]]))
    assert None in (cut, whole) or cut == whole


def _form():
    files = [("file", ("a/é", b"one\r\n--Xy")), ("other", ("b", b""))]
    return httpx.Request("POST", "/", files=files, headers={"content-type": _MULTIPART}).read()


# The opening of a connection out of a sandbox


def hello(data):
    if (opening := sniff.classify(data)) and opening.name:
        assert host_name(opening.name) == opening.name
        assert sniff.classify(data + b"more") == opening


def _client_hello():
    context, outgoing = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.set_alpn_protocols(["h2", "http/1.1"])
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="a.test").do_handshake()
    return outgoing.read()


# DNS


class _Tenant:
    """Every name has an address. Nothing is asked of a resolver."""

    judge = types.SimpleNamespace(lookup=lambda name: Verdict(name != "denied.test", "a rule"))

    def record(self, flow, verdict, rule):
        assert flow.name.isascii()

    async def resolve(self, name):
        assert host_name(name) == name
        return [ip_address("203.0.113.1")]

    def within_bounds(self, name, address):
        return Verdict(True, "default")

    def looking_up(self):
        raise lookups.Refused("no resolver")


def queries(data):
    if response := _run(lookups.answer(_Tenant(), data, over_tcp=False)):
        assert (response[:2], len(response) <= 512) == (data[:2], True)


_QUERIES = [("a.test", "A"), ("denied.test", "AAAA"), ("b.test", "TXT")]

# What an agent sends


class _Transport(asyncio.Transport):
    def _ignore(self, *_):
        return False

    writelines = pause_reading = resume_reading = is_closing = abort = _ignore


class _Pool:
    """Its one connection has received `replies`, and has then been closed."""

    def __init__(self, replies):
        self._replies, self.tally = replies, None

    @contextlib.asynccontextmanager
    async def call(self, op, **arguments):
        (call := connection.Connection()).connection_made(_Transport())
        call.begin(b"")
        call.data_received(self._replies)
        call.connection_lost(None)
        yield call


async def _read(guest):
    return await _drain((await guest.read(None, "a"))[1])


async def _list(guest):
    """Each entry is then written in both encodings, as a client would get it."""
    for codec in (codecs.Json(), codecs.Binary("/filesystem.Filesystem/ListDir")):
        call = types.SimpleNamespace(
            guest=guest, user=None, form=types.SimpleNamespace(codec=codec)
        )
        await _drain(codec.encode_listing(await filesystem._list_dir(call, filesystem.ListDir())))


async def _follow(guest):
    codec = codecs.Binary("/process.Process/Start")
    async for event in process._events(guest.start(Command(["true"])), owns_deadline=True):
        codec.encode(event)


_CALLS = [
    *(_read, _list, _follow),
    lambda guest: guest.usage(),
    lambda guest: _drain(guest.processes()),
    lambda guest: _drain(guest.watch(Watch("a", None, False, False, False))),
]


def frames(data):
    with contextlib.suppress(SpaceError):
        _run(_CALLS[sum(data[:1]) % len(_CALLS)](Guest(_Pool(data[1:]))))


def _replies(call, *frames):
    return bytes([call]) + b"".join(wire.frame(k, json.dumps(v).encode()) for k, v in frames)


_ENTRY = {"path": "/a", "mode": 33188, "size": 10, "owner": "o", "group": "g", "modified": 10**15}
_ENTRY |= {"metadata": {"k": "v"}, "target": "/b", "target_mode": 16877}
_EVENT, _DONE = wire.Kind.EVENT, wire.Kind.DONE
_FRAME_SEEDS = [
    _replies(0, (_EVENT, 4), (wire.Kind.DATA, "ab"), (_DONE, None)),
    _replies(1, (_EVENT, [_ENTRY]), (_DONE, None)),
    _replies(2, (_EVENT, 7), (wire.Kind.STDOUT, "a"), (_DONE, {"status": -11, "timed_out": False})),
    _replies(3, (wire.Kind.FAIL, {"fault": "exists", "message": "m"})),
    _replies(4, (_EVENT, [{"pid": 1, "argv": ["a"], "env": {}, "cwd": None, "tag": "t"}])),
    _replies(5, (_EVENT, []), (_EVENT, [{"kind": "create", "name": "a", "entry": _ENTRY}])),
]

# HTTP/1.1, as the gateway relays it


def http(data):
    """Whatever is passed on, another parser reads as that one request and nothing more."""

    async def relay():
        guest, origin = http1.Server(Script(*_pieces(data))), http1.Client(Script())
        request, body = await guest.receive(), b"".join(await _drain(guest.body()))
        await origin.send(Request(request.method, request.target, request.headers), body, End())
        return request, body, origin.stream.sent

    with contextlib.suppress(OSError):
        request, body, sent = _run(relay())
        (other := h11.Connection(h11.SERVER)).receive_data(sent)
        head, received = other.next_event(), b""
        while not isinstance(event := other.next_event(), h11.EndOfMessage):
            received += event.data
        assert (head.method, head.target) == (request.method, request.target)
        assert head.headers.raw_items() == request.headers
        assert (received, other.trailing_data[0]) == (body, b"")


_HTTP_SEEDS = [
    b"\x09PUT /a HTTP/1.1\r\nHost: a\r\nA: b\r\n c\r\nContent-Length: 2, 2\r\n\r\nabGET /",
    b"\0PUT / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n1;a\r\nb\r\n0\r\nA: b\r\n\r\n",
]

# Packs

_unpacked = Path(f"/proc/self/fd/{os.memfd_create('unpacked')}")


def packs(data):
    """The bytes are what is inside the compression, which a fuzzer could not get past."""
    source = io.BytesIO(pack.FORMAT + zstandard.compress(data, 1))
    with contextlib.suppress(Unrestorable):
        pack.read(source, [pack.Part(_unpacked)], lambda: None)
        assert _unpacked.stat().st_size == int.from_bytes(data[:8], "little")


_PACK = struct.pack("<Q QI?4s QI? QI?", 9000, 1, 4, False, b"data", 4096, 4096, True, 0, 0, False)

# Each target, and the inputs that it starts from.
ALL = {
    "connect": (connect, _CONNECT_SEEDS),
    "multipart": (multipart, [b"\0" + _form(), b"\x09" + _form()]),
    "hello": (hello, [_client_hello(), b"GET / HTTP/1.1\r\nHost: a.test:80\r\n\r\n"]),
    "http": (http, _HTTP_SEEDS),
    "dns": (queries, [dns.message.make_query(*each, use_edns=0).to_wire() for each in _QUERIES]),
    "frames": (frames, _FRAME_SEEDS),
    "packs": (packs, [_PACK]),
}
