"""A service that speaks HTTP/2 and nothing else, and the call that shows it works from outside."""

import socket
from urllib.parse import urlsplit

from h2 import events
from h2.connection import H2Connection

PORT = 8002
SERVICE = f"""
require("http2").createServer().on("stream", (stream, headers) => {{
  let trailers = {{}};
  stream.respond({{ ":status": 200, "x-method": headers[":method"] }}, {{ waitForTrailers: true }});
  stream.on("trailers", (given) => (trailers = given));
  stream.on("wantTrailers", () => stream.sendTrailers({{ "x-seen": trailers["x-sum"] ?? "none" }}));
  stream.on("error", () => {{}}).pipe(stream);
}}).listen({PORT}, () => console.log("listening"));
"""


def check(url, sandbox):
    """Each piece of the request comes back before the next is sent, and then the trailers."""
    sandbox.files.write("http2_service.js", SERVICE)
    service = sandbox.commands.run("node http2_service.js", background=True, timeout=0)
    assert "listening" in next(iter(service))[0]
    address, h2, heard = urlsplit(url), H2Connection(), []

    def next_event(kind):
        while not (found := [each for each in heard if isinstance(each, kind)]):
            wire.sendall(h2.data_to_send())
            data = wire.recv(2**16)
            assert data, heard
            heard.extend(h2.receive_data(data))
        heard.remove(found[0])
        return found[0]

    with socket.create_connection((address.hostname, address.port), timeout=60) as wire:
        h2.initiate_connection()
        head = {":scheme": "http", ":path": "/", ":authority": sandbox.get_host(PORT)}
        h2.send_headers(1, [(":method", "POST"), *head.items()])
        assert (b"x-method", b"POST") in next_event(events.ResponseReceived).headers
        for piece in (b"one", b"two"):
            h2.send_data(1, piece)
            assert next_event(events.DataReceived).data == piece
        h2.send_headers(1, [("x-sum", "6")], end_stream=True)
        assert next_event(events.TrailersReceived).headers == [(b"x-seen", b"6")]

        h2.send_headers(3, [(":method", "GET"), *head.items()], end_stream=True)
        assert next_event(events.TrailersReceived).headers == [(b"x-seen", b"none")]
    service.kill()
