"""Refuses a program's calls to hosted E2B before they leave this machine, and says why.

A program can replace any variable that points its SDK at the temporary server. So the names of
E2B's API lead to a loopback address instead, where this answers them.
"""

import contextlib
import dataclasses
import http.server
import ipaddress
import json
import logging
import os
import secrets
import socket
import socketserver
import ssl
import threading
from collections.abc import Iterator

from core.network.authority import Authority, server_context
from space.migration.findings import Finding

log = logging.getLogger(__name__)

# The domains that the SDKs know as E2B's own. An API key is only ever sent to "api".
DOMAINS = (
    *("e2b.app", "e2b.dev", "e2b.pro"),
    *("e2b-staging.dev", "e2b-tango.dev", "e2b-juliett.dev", "foxtrot-2.e2b.dev"),
)
HOSTS = tuple(f"{service}.{domain}" for domain in DOMAINS for service in ("api", "sandbox"))

_REMEDY = (
    "The program replaces or drops the E2B_* variables that `space run` sets. Load `.env` without "
    "override, pass the variables on to child processes, and give the SDK no domain or URL."
)
_UNREACHABLE = "255.255.255.255"  # The kernel refuses to open a connection to it.
_TIMEOUT = 10


@dataclasses.dataclass(frozen=True)
class Barrier:
    address: str  # What `HOSTS` must resolve to.
    certificate: str  # A client that trusts it gets the cause in its error.
    refused: list[Finding]


@contextlib.contextmanager
def barrier() -> Iterator[Barrier]:
    try:
        listener = _Listener()
    except OSError as error:
        log.warning(
            "Port 443 is not free (%s), so a call to hosted E2B will fail with "
            '"Network is unreachable". If one does: %s',
            *(error.strerror, _REMEDY),
        )
        yield Barrier(_UNREACHABLE, "", [])
        return
    with listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield Barrier(listener.address, listener.certificate, listener.refused)
        finally:
            listener.shutdown()


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        # Each run has an address of its own, because all need the same port.
        self.address = str(ipaddress.ip_address("127.128.0.0") + secrets.randbelow(2**22))
        self.refused: list[Finding] = []
        authority = Authority(os.urandom(32), "SPACE run", only_for=HOSTS)
        self.certificate = authority.certificate
        self._contexts = {host: server_context(authority.issue(host)) for host in HOSTS}
        self._greeting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._greeting.sni_callback = self._note
        super().__init__((self.address, 443), _Refusal)

    def finish_request(self, request: object, client_address: tuple[str, int]) -> None:
        assert isinstance(request, socket.socket)
        request.settimeout(_TIMEOUT)
        with (
            contextlib.suppress(OSError),
            self._greeting.wrap_socket(request, server_side=True) as connection,
        ):
            _Refusal(connection, client_address, self)

    def _note(self, connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> None:
        """Runs in the handshake, since a client that lacks the certificate gets no further."""
        if (host := (name or "").lower()) not in self._contexts:
            return
        connection.context = self._contexts[host]
        finding = Finding(f"A call to hosted E2B ({host}) was stopped on this machine.", _REMEDY)
        if finding not in self.refused:
            log.error("%s %s", *finding)
        self.refused.append(finding)


class _Refusal(http.server.BaseHTTPRequestHandler):
    def refuse(self) -> None:
        message = f"`space run` stopped this call to hosted E2B. {_REMEDY}"
        body = json.dumps({"code": 403, "message": message}).encode()
        self.send_response(403)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)
        # To close with a request's body unread would reset the connection, and lose the answer.
        while self.connection.recv(2**16):
            pass

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = refuse

    def log_message(self, format: str, *args: object) -> None:
        """A request's line can hold a signature, so none is logged."""
