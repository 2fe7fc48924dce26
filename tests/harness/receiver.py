"""A team's own server for webhooks, in the tests' internet, and the lives that it is told of."""

import base64
import collections
import contextlib
import hashlib
import http.server
import itertools
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import httpx

from tests.harness.internet import A
from tests.harness.servers import eventually

SECRET = "whsec_s3same"
KINDS = ("created", "updated", "paused", "resumed", "checkpointed", "killed")
TYPES = [f"sandbox.lifecycle.{kind}" for kind in KINDS]

_ports = itertools.count(8400)


def is_signed(secret, body, signature):
    """The check that E2B's documentation gives."""
    digest = hashlib.sha256(secret.encode() + body).digest()
    return base64.b64encode(digest).decode().rstrip("=") == signature


class Receiver(contextlib.AbstractContextManager):
    def __init__(self, internet, address=A, name="a.test", tls=None):
        self._internet, self._address, self._tls = internet, (address, next(_ports)), tls
        self.url = f"{'https' if tls else 'http'}://{name}:{self._address[1]}/hook?to=me"
        self.secret, self.status, self.delay = SECRET, 204, 0
        self.requests = []  # The target, headers and body of each, whatever it was answered.
        self.accepted = []
        self.start()

    def start(self):
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.requests.append((self.path, self.headers, body))
                time.sleep(receiver.delay)
                is_genuine = is_signed(receiver.secret, body, self.headers["e2b-signature"])
                self.send_response(status := receiver.status if is_genuine else 401)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                if status == 204:
                    receiver.accepted.append(json.loads(body))
                else:
                    self.wfile.write(b"no " * 1000)

            def log_message(self, *_):
                pass

        class Server(http.server.ThreadingHTTPServer):
            request_queue_size = 128

            def server_bind(self):  # Without the lookup of its own name.
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                self.socket.bind(self.server_address)

        with self._internet.far.entered():
            self._server = Server(self._address, Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def __exit__(self, *_):
        self.stop()

    def register(self, api, **fields):
        """Returns the webhook's route."""
        body = {"name": "test", "url": self.url, "events": TYPES, "signatureSecret": SECRET}
        made = api.post("/events/webhooks", json=body | fields)
        assert made.status_code == 201, made.text
        return f"/events/webhooks/{made.json()['id']}"

    def kinds_by_sandbox(self):
        """In the order of their times. An event that came twice counts once."""
        events, found = {each["id"]: each for each in list(self.accepted)}, {}
        for event in sorted(events.values(), key=lambda e: datetime.fromisoformat(e["timestamp"])):
            found.setdefault(event["sandbox_id"], []).append(event["type"].rpartition(".")[2])
        return found


def check_lives_through_faults(server, receiver, count, crash):
    """`crash` kills with SIGKILL and starts again. It comes while requests are at the receiver."""
    route, lived = receiver.register(api := server.api), []

    def call(method, path, *already_done, **body):
        """Repeats a call that a crash cut off. It may then find that the first try worked."""

        def answer():
            with contextlib.suppress(httpx.TransportError):
                key = {"Idempotency-Key": body["metadata"]["life"]} if "metadata" in body else {}
                reply = api.request(method, path, json=body, headers=key)
                return reply.status_code not in (429, 503) and reply

        reply = eventually(answer, 300)
        assert reply.is_success or reply.status_code in already_done, reply.text
        return reply

    def live(number):
        wanted = {"templateID": "base", "timeout": 900, "metadata": {"life": f"{route}/{number}"}}
        sandbox_id = call("POST", "/v2/sandboxes", **wanted).json()["sandboxID"]
        call("POST", f"/sandboxes/{sandbox_id}/timeout", timeout=800)
        call("POST", f"/sandboxes/{sandbox_id}/pause", 409)
        call("POST", f"/sandboxes/{sandbox_id}/resume", 409, timeout=900)
        call("DELETE", f"/sandboxes/{sandbox_id}", 404)
        lived.append(sandbox_id)

    with ThreadPoolExecutor(3) as threads:
        lives = [threads.submit(live, number) for number in range(count)]
        eventually(lambda: len(lived) >= count // 4, 600)
        receiver.stop()
        eventually(lambda: len(lived) >= count // 2, 600)
        receiver.status, receiver.delay, before = 503, 3, len(receiver.requests)
        receiver.start()
        eventually(lambda: len(receiver.requests) > before, 120)
        crash()
        receiver.status, receiver.delay = 204, 0
    for life in lives:
        life.result()

    recorded = set()
    while page := call("GET", f"/events/sandboxes?limit=100&offset={len(recorded)}").json():
        recorded |= {(each["id"], each["sandboxId"]) for each in page}
    owed = {event_id for event_id, sandbox_id in recorded if sandbox_id in lived}
    eventually(lambda: owed <= {each["id"] for each in list(receiver.accepted)}, 400)
    found = receiver.kinds_by_sandbox()
    for sandbox_id in lived:  # A repeated call may have set the timeout twice.
        kinds = [kind for kind, _ in itertools.groupby(found[sandbox_id])]
        assert kinds == ["created", "updated", "paused", "resumed", "killed"]
    times = collections.Counter(each["id"] for each in receiver.accepted)
    print(f"{len(lived)} lives, {len(owed)} events, {times.total() - len(times)} sent twice.")
    assert call("GET", f"{route}/stats").json()["failed"] > 0
    call("DELETE", route)
