"""PORT FILE_BYTES OUTPUT_BYTES: the least work that the SDK's transfers allow.

An upload is thrown away. A download, and a command's output, are made once and sent from memory
with their length, so the client's own work is nearly all that is left.
"""

import base64
import http.server
import sys

_CHUNK = 256 * 1024


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self._respond("octet-stream", _FILE)

    def do_POST(self) -> None:
        if "content-length" in self.headers:
            self._skip(int(self.headers["content-length"]))
        else:
            while size := int(self.rfile.readline(), 16):
                self._skip(size + 2)
            self._skip(2)
        if self.path.startswith("/files"):
            self._respond("json", b'[{"name": "file", "type": "file", "path": "/file"}]')
        else:
            self._respond("connect+json", _OUTPUT)

    def log_message(self, *_: object) -> None:
        pass

    def _skip(self, size: int) -> None:
        while size and (count := self.rfile.readinto(_BUFFER[:size])):
            size -= count

    def _respond(self, kind: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("content-type", f"application/{kind}")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _events(size: int) -> bytes:
    piece = b'{"event": {"data": {"stdout": "%b"}}}' % base64.b64encode(b"x" * _CHUNK)
    start, end = b'{"event": {"start": {"pid": 1}}}', b'{"event": {"end": {"exited": true}}}'
    messages = [(0, each) for each in (start, *[piece] * (size // _CHUNK), end)] + [(2, b"{}")]
    return b"".join(bytes([flag]) + len(text).to_bytes(4) + text for flag, text in messages)


if __name__ == "__main__":
    port, file_bytes, output_bytes = map(int, sys.argv[1:])
    _BUFFER, _FILE, _OUTPUT = memoryview(bytearray(2**20)), b"x" * file_bytes, _events(output_bytes)
    http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
