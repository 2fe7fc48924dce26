"""Our HTTP/1.1 against h11, which is slower but has been tried on far more peers."""

import h11
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.network import heads, http1
from core.network.messages import MAX_HEAD, BadMessage, End, HeadTooLong, Request, Response
from tests.harness.scripted import Script
from tests.harness.strategies import damaged, pieces

GET = Request(b"GET", b"/", [(b"Host", b"a")])
CHUNKS = b"A \r\n0123456789\r\n2; x=/\r\n\r\n\r\n0\r\nLast: \x01\n one\r\n\r\n"
REQUESTS = [
    b"LIST /v1/a?b=%20 HTTP/1.1\r\nHost: a\r\nCookie: \x01\xff a\r\nEmpty:\r\n\r\n",
    b"GET / HTTP/1.0\nFolded: one\r\n\t two \nConnection: keep-alive\n\n",
    b"POST / HTTP/1.1\r\nHOST:a\r\nContent-Length: 3\r\ncontent-length: 3, 3\r\n\r\nabc",
    b"PUT * HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\nTransfer-Encoding: Chunked\r\n\r\n" + CHUNKS,
]
RESPONSES = [
    b"HTTP/1.1 200\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nab",
    b"HTTP/1.0 404 Not \xe9 Found\nA: b\n\nall the rest",
    b"HTTP/1.1 103 Hints\r\nLink: a\r\n\r\nHTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n" + CHUNKS,
]


def summary(start, headers):
    return start, sorted((name.lower(), value) for name, value in headers)


async def read_by_us(chunks, is_request):
    """The heads, the body and the trailers of one message, or None if it is refused."""
    end = (http1.Server if is_request else http1.Client)(Script(*chunks))
    found, body = [], b""
    try:
        if not is_request:
            await end.send(GET, End())
        while not isinstance(part := await end.receive(), End):
            if isinstance(part, bytes):
                body += part
            else:
                start = (part.method, part.target) if is_request else (part.status, part.reason)
                found.append(summary(start, part.headers))
    except OSError:
        return None
    return found, body, summary(None, part.trailers)


def read_by_h11(data, is_request):
    end, found, body = h11.Connection(h11.SERVER if is_request else h11.CLIENT), [], b""
    if not is_request:
        end.send(h11.Request(method="GET", target="/", headers=GET.headers))
        end.send(h11.EndOfMessage())
    end.receive_data(data)
    end.receive_data(b"")
    try:
        while not isinstance(event := end.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                body += event.data
            elif isinstance(event, h11.ConnectionClosed):
                return None
            elif is_request:
                found.append(summary((event.method, event.target), event.headers))
            else:
                found.append(summary((event.status_code, event.reason), event.headers))
    except h11.ProtocolError:
        return None
    return found, body, summary(None, event.headers)


@pytest.mark.parametrize("message", REQUESTS + RESPONSES)
@settings(max_examples=30)
@given(st.data())
async def test_a_message_is_read_as_h11_reads_it_however_it_arrives(message, data):
    expected = read_by_h11(message, is_request := message in REQUESTS)
    assert expected
    assert await read_by_us(data.draw(pieces(message)), is_request) == expected


@pytest.mark.parametrize("message", REQUESTS + RESPONSES)
@settings(max_examples=200)
@given(st.data())
async def test_so_is_a_damaged_one(message, data):
    broken, is_request = data.draw(damaged(message)), message in REQUESTS
    assert await read_by_us([broken], is_request) == read_by_h11(broken, is_request)


@pytest.mark.parametrize(
    "headers",
    [
        [(b"A", b"b\r\nC: d")],
        [(b"A", b"b\r\n c")],
        [(b"A", b"b\n\n")],
        [(b"A", b"\0")],
        [(b"A: b", b"c")],
        [(b"", b"a")],
        [(b"Host", b"second")],
    ],
)
def test_no_header_is_written_that_could_be_read_as_another(headers):
    with pytest.raises(BadMessage):
        heads.write_request(Request(b"GET", b"/", GET.headers + headers))


@pytest.mark.parametrize("body", [b"a", b"abc"])
async def test_a_body_is_held_to_its_length(body):
    head = Request(b"PUT", b"/", [*GET.headers, (b"Content-Length", b"2")])
    with pytest.raises(BadMessage):
        await http1.Client(Script()).send(head, body, End())


@pytest.mark.parametrize("response", [RESPONSES[0], RESPONSES[3]])
@pytest.mark.parametrize("extra", [b"", b"HTTP/1.1 200 OK\r\n", b"?"])
async def test_a_connection_is_not_reused_if_the_server_said_more(response, extra):
    await (client := http1.Client(Script(response + extra))).send(GET, End())
    while not isinstance(await client.receive(), End):
        assert not client.is_reusable
    assert client.is_reusable == (not extra)


async def test_requests_may_follow_each_other_in_one_read():
    server = http1.Server(Script(REQUESTS[2] + REQUESTS[3] + REQUESTS[0]))
    for method, body in ((b"POST", [b"abc"]), (b"PUT", [b"0123456789\r\n"]), (b"LIST", [])):
        assert (await server.receive()).method == method
        assert [each async for each in server.body()] == body
        await server.send(Response(204, []), End())
        assert server.is_reusable


@pytest.mark.parametrize(
    ("line", "rest"),
    [
        (b"GET / HTTP/1.1", b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\nA: b\r\n\r\n"),
        (b"GET / HTTP/1.0", b"Connection: close\r\n\r\nab"),
    ],
)
async def test_a_response_of_unknown_length_is_framed_for_its_client(line, rest):
    await (server := http1.Server(Script(line + b"\r\nHost: a\r\n\r\n"))).receive()
    await server.send(Response(200, [], b"OK"), b"", b"ab", End([(b"A", b"b")]))
    assert server.stream.sent == b"HTTP/1.1 200 OK\r\n" + rest


async def test_a_server_may_not_switch_protocols_unasked():
    await (client := http1.Client(Script(b"HTTP/1.1 101 Go\r\n\r\n"))).send(GET, End())
    with pytest.raises(BadMessage):
        await client.receive()


async def test_heads_and_trailers_have_a_limit():
    long = [b"A: " + b"a" * (MAX_HEAD // 4) + b"\r\n"] * 6 + [b"\r\n"]
    with pytest.raises(HeadTooLong):
        await http1.Server(Script(b"GET / HTTP/1.0\r\n" + b"".join(long))).receive()
    head = REQUESTS[3].removesuffix(CHUNKS)
    assert await read_by_us([head, b"0\r\n", *long[-3:]], is_request=True)
    assert await read_by_us([head, b"0\r\n", *long], is_request=True) is None
