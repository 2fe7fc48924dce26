"""A web service to run in a sandbox: guest_service.py ADDRESS PORT [CERTIFICATE]."""

import base64
import hashlib
import http.server
import json
import os
import socket
import ssl
import sys
import time


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            self.echo_one_message(key)
        elif self.path == "/stream":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nfirst\n")
            while not os.path.exists("/tmp/released"):
                time.sleep(0.05)
            self.wfile.write(b"second\n")
            self.close_connection = True
        elif self.path == "/garbage":
            self.wfile.write(b"not HTTP\r\n\r\n")
        else:
            received = len(self.rfile.read(int(self.headers["Content-Length"] or 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = json.dumps(
                {**headers, "path": self.requestline.split()[1], "received": received}
            ).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    do_POST = do_GET

    def echo_one_message(self, key):
        digest = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
        self.wfile.write(
            b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %b\r\n\r\n" % base64.b64encode(digest)
        )
        _, length, *mask = self.rfile.read(6)
        message = bytes(b ^ mask[i % 4] for i, b in enumerate(self.rfile.read(length & 127)))
        self.wfile.write(bytes([0x81, len(message)]) + message + b"\x88\x00")
        self.close_connection = True


address, port, *certificate = sys.argv[1:]
http.server.ThreadingHTTPServer.address_family = (
    socket.AF_INET6 if ":" in address else socket.AF_INET
)
server = http.server.ThreadingHTTPServer((address, int(port)), Handler)
if certificate:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", flush=True)
server.serve_forever()
