"""A stand-in for Anthropic's Messages API. Its model runs one command, and repeats the output."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from core.network.authority import server_context
from tests.harness.internet import PROXY

NAME = "api.anthropic.com"


class _Messages(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            return self.send_error(404)
        if self.headers["x-api-key"] != self.server.key:
            return self.send_error(400, "invalid x-api-key")  # A 401 would be retried for minutes.
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in _events(request, self.server.command):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        return None


def _events(request, command):
    contents = (each["content"] for each in request["messages"])
    blocks = [block for each in contents if isinstance(each, list) for block in each]
    results = [block["content"] for block in blocks if block["type"] == "tool_result"]
    if results or not request.get("tools"):
        block, end = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": f"It printed: {results}"}
    else:
        block, end = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(results)}", "type": "message", "role": "assistant", "content": []}
    return [
        {"type": "message_start", "message": message | {"model": request["model"], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": end}, "usage": usage},
        {"type": "message_stop"},
    ]


@contextlib.contextmanager
def serving(internet, key, command):
    """On the tests' own internet, under the real API's name."""
    with internet.far.entered():
        server = ThreadingHTTPServer((PROXY, 443), _Messages)
    server.key, server.command = key, command
    tls = server_context(internet.authority.issue(NAME))
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever).start()
    internet.names[NAME] = PROXY
    try:
        yield
    finally:
        del internet.names[NAME]
        server.shutdown()
        server.server_close()
