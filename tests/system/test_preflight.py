"""A wrong address or key stops `space conformance` with the cause, before any case runs."""

import contextlib
import http.server
import socket
import threading

import pytest

from conformance.runner import preflight
from conformance.runner.errors import CannotRun
from conformance.runner.target import Target
from core.network.authority import Authority, server_context
from tests.harness import runs
from tests.harness.faulty_proxy import Fault, Proxy, in_json
from tests.harness.hosts import ThisMachine
from tests.harness.servers import serving


def check(url, key="e2b_0123456789", **options):
    return preflight.check(Target.from_options(url, {"E2B_API_KEY": key}, **options))


def replying(status, body=b"", **headers):
    def spoil(reply):
        reply.status, reply.body = status, body
        reply.headers.update(headers)

    return spoil


@contextlib.contextmanager
def web_server(tls=None):
    """One that knows nothing of E2B. Yields its host and port."""
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_the_right_address_passes_and_leaves_no_sandbox(container):
    before = container.api.get("/v2/sandboxes").json()
    assert check(container.url, container.env["E2B_API_KEY"]).sandbox_url == container.url
    assert all(each in before for each in container.api.get("/v2/sandboxes").json())


def test_a_wrong_key_ends_the_command_with_no_report(container, tmp_path):
    status, printed = runs.run(tmp_path, "--url", container.url, key="e2b_0123456789")
    assert status == 2
    assert "refused the key (401" in printed
    assert "e2b_0123456789" not in printed
    assert list(tmp_path.iterdir()) == []


def test_a_closed_port_and_a_silent_one():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(CannotRun, match="refused the connection"):
            check(address)
        listener.listen()
        with pytest.raises(CannotRun, match="was silent for 5 s"):
            check(address)


def test_an_unknown_name(internet):
    with pytest.raises(CannotRun, match=r"DNS has no address for https://nowhere\.test"):
        check("nowhere.test")


def test_https_to_a_plain_server():
    with (
        serving(ThisMachine(), "container", "--tls", "off") as server,
        pytest.raises(CannotRun, match=r"TLS with .* write http://"),
    ):
        check(server.url.replace("http:", "https:"))


def test_a_strangers_certificate_and_plain_http_to_it(tmp_path):
    certificate = Authority(tmp_path / "ca.pem", "Stranger").issue("127.0.0.1")
    with web_server(server_context(certificate)) as address:
        with pytest.raises(CannotRun, match=r"is not trusted.*SSL_CERT_FILE"):
            check(f"https://{address}")
        with pytest.raises(CannotRun, match="did not answer in HTTP"):
            check(f"http://{address}")


def test_some_other_web_server():
    with web_server() as address, pytest.raises(CannotRun, match=r"not an E2B API.*404"):
        check(address)


@pytest.mark.parametrize(
    ("route", "reply", "cause"),
    [
        ("GET .*", replying(200, b"<h1>Welcome\x1b[2J"), r"not an E2B API.*Welcome\\x1b\[2J"),
        ("GET .*", replying(200, b"[" * (4 << 20)), "not an E2B API"),
        ("GET .*", replying(308, Location="https://a.test/"), "redirect to https://a.test/"),
        ("GET .*", replying(502, b"Bad Gateway"), r"cannot serve now \(502 Bad Gateway"),
        ("POST /process.*", replying(404), r"(?s)sandboxes cannot be reached.*--sandbox-url"),
    ],
)
def test_an_answer_that_is_not_e2bs(container, route, reply, cause):
    with Proxy(container.url, Fault(route, reply=reply)) as proxy:
        with pytest.raises(CannotRun, match=cause) as failure:
            check(proxy.url, container.env["E2B_API_KEY"])
        assert len(str(failure.value)) < 1000


def test_a_server_that_makes_no_sandbox(container):
    key = container.space("keys", "create", "--team", "no-room")
    container.space("quotas", "set", "no-room", "--running", "0")
    with pytest.raises(CannotRun, match=r"took the key, but made no sandbox.*429"):
        check(container.url, key)


def test_a_server_cannot_send_the_sdk_to_e2bs_domain(container):
    names_e2b = Fault("POST /v2/sandboxes", reply=in_json(lambda it: it.update(domain="e2b.app")))
    with Proxy(container.url, names_e2b) as proxy, pytest.raises(CannotRun, match="E2B's own: not"):
        check(proxy.url, container.env["E2B_API_KEY"], domain="a.test")
