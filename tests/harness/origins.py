"""What the tests' origins answer, over HTTP/1.1 and HTTP/2.

/stream  a first line, then a second once the test releases it
/silent  nothing, ever (HTTP/1.1 only)
/big     8 MiB
/trailer ends with a trailer, as every response does in HTTP/2
/bye     answers, then closes the connection (HTTP/2: says GOAWAY half way)
others   the request's headers and the size of its body, as JSON
"""

import asyncio
import json

import h2.config
import h2.connection
import h2.events
import h11
from hyperframe.frame import GoAwayFrame

BIG = bytes(range(256)) * 32768


async def _body(internet, path, headers, received):
    if path.startswith("/stream"):
        yield b"first\n"
        while not internet.released.is_set():  # noqa: ASYNC110 (set from another thread)
            await asyncio.sleep(0.02)
        yield b"second\n"
    elif path == "/big":
        yield BIG
    else:
        text = json.dumps({**headers, "received": received}).encode()
        for offset in range(0, len(text), 64):
            yield text[offset : offset + 64]


def _headers(request):
    return [("x-echo", request.get("authorization", "none")), ("content-type", "application/json")]


def _text(headers):
    return {name.decode(): value.decode() for name, value in headers}


async def serve_banner(internet, address, reader, writer):
    """A protocol in which the server speaks first. It then echoes."""
    writer.write(b"welcome\n")
    while data := await reader.read(65536):
        internet.saw(address, "tcp", data.decode("latin-1"))
        writer.write(data)


async def serve_http(internet, address, reader, writer):
    tls = writer.get_extra_info("ssl_object")
    if tls and tls.selected_alpn_protocol() == "h2":
        await _serve_http2(internet, address, reader, writer)
        return
    http = h11.Connection(h11.SERVER, max_incomplete_event_size=2**20)

    async def receive():
        try:
            while (event := http.next_event()) is h11.NEED_DATA:
                http.receive_data(await reader.read(65536))
        except h11.RemoteProtocolError:
            internet.saw(address, "garbage")
            raise EOFError from None
        return event

    while isinstance(request := await receive(), h11.Request):
        headers, path, received = _text(request.headers), request.target.decode(), 0
        internet.saw(address, "HTTP/1.1", f"{request.method.decode()} {path}", headers)
        if http.they_are_waiting_for_100_continue:
            writer.write(http.send(h11.InformationalResponse(status_code=100, headers=[])))
        while isinstance(event := await receive(), h11.Data):
            received += len(event.data)
        if path == "/silent":
            await reader.read()
            internet.saw(address, "hung up")
            return
        if upgrade := headers.get("upgrade"):
            writer.write(f"HTTP/1.1 101 OK\r\nUpgrade: {upgrade}\r\n\r\n".encode())
            message = http.trailing_data[0] or await reader.read(65536)
            writer.write(message + headers.get("authorization", "").encode())
            return
        writer.write(http.send(h11.Response(status_code=200, headers=_headers(headers))))
        async for chunk in _body(internet, path, headers, received):
            if request.method != b"HEAD":
                writer.write(http.send(h11.Data(chunk)))
        trailers = [("x-trailer", "last")] if path == "/trailer" else []
        writer.write(http.send(h11.EndOfMessage(headers=trailers)))
        await writer.drain()
        if path == "/bye" or http.our_state is not h11.DONE:
            return
        http.start_next_cycle()


async def _serve_http2(internet, address, reader, writer):
    http = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    http.initiate_connection()
    requests, sizes, changed = {}, {}, asyncio.Event()

    async def respond(number):
        headers = requests[number]
        http.send_headers(number, [(":status", "200"), *_headers(headers)])
        if headers[":path"].endswith("bye"):
            writer.write(http.data_to_send() + GoAwayFrame(last_stream_id=number).serialize())
        async for chunk in _body(internet, headers[":path"], headers, sizes[number]):
            rest = memoryview(b"" if headers[":method"] == "HEAD" else chunk)
            while rest:
                if room := min(http.local_flow_control_window(number), 16384):
                    http.send_data(number, bytes(rest[:room]))
                    rest = rest[room:]
                    writer.write(http.data_to_send())
                else:
                    changed.clear()
                    await changed.wait()
        http.send_headers(number, [("x-trailer", "last")], end_stream=True)
        writer.write(http.data_to_send())

    responses = []
    try:
        while data := await reader.read(65536):
            for event in http.receive_data(data):
                match event:
                    case h2.events.RequestReceived():
                        headers = requests[event.stream_id] = _text(event.headers)
                        sizes[event.stream_id] = 0
                        internet.saw(
                            address, "HTTP/2", f"{headers[':method']} {headers[':path']}", headers
                        )
                    case h2.events.DataReceived():
                        sizes[event.stream_id] += len(event.data)
                        http.acknowledge_received_data(
                            event.flow_controlled_length, event.stream_id
                        )
                    case h2.events.StreamEnded():
                        responses.append(asyncio.create_task(respond(event.stream_id)))
            changed.set()
            writer.write(http.data_to_send())
    finally:
        for response in responses:
            response.cancel()
