"""A sandbox's ports, from outside."""

import contextlib
import http.client
import json
import os
import ssl
import subprocess
import sys

import httpx
import pytest

from core.guest.agent import wire
from core.host import uids
from core.network.authority import Authority
from tests.harness import conda, environments
from tests.harness.guest_ports import client, echoes_over_websocket, listen
from tests.harness.hosts import ThisMachine
from tests.harness.internet import ROUTER
from tests.harness.servers import serving


@pytest.mark.parametrize("address", ["0.0.0.0", "127.0.0.1"])
def test_requests_streams_and_websockets(server, create, address):
    sandbox = create(server)
    listen(sandbox, address, 8000)
    web = client(server, sandbox, 8000)
    reply = web.post("/sandboxes/a%2Fb?x=1", content=bytes(3 * 2**20)).json()
    assert (reply["path"], reply["received"]) == ("/sandboxes/a%2Fb?x=1", 3 * 2**20)
    assert reply["host"] == web.headers["Host"]
    routing = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "8000"}
    assert (
        httpx.get(f"{server.url}/health", headers=routing, timeout=120).json()["path"] == "/health"
    )
    with web.stream("GET", "/stream") as stream:
        lines = stream.iter_lines()
        assert next(lines) == "first"
        sandbox.files.write("/tmp/released", "")
        assert list(lines) == ["second"]
    assert echoes_over_websocket(server, sandbox, 8000)


def test_a_target_arrives_byte_for_byte(container, create):
    listen(sandbox := create(container), "0.0.0.0", 8000)
    targets = ["/page?", "/page??", "/a#b", "/a?b#", "//a/../%2e/%zz;c?d=%20+&&", "/{|}?[]", "*"]
    host = {"Host": sandbox.get_host(8000)}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", container.port)) as web:
        for target in targets:
            web.request("GET", target, headers=host)
            assert json.load(web.getresponse())["path"] == target


def test_ingress_never_reaches_the_agent(server, create):
    sandbox = create(server)
    hello = wire.frame(wire.Kind.CALL, b'{"op": "hello"}')
    routing = {"E2b-Sandbox-Id": sandbox.sandbox_id}
    # That port is envd's, which ends on the host. Other spellings of it are no port at all.
    assert client(server, sandbox, wire.PORT).post("/", content=hello).status_code == 401
    for port in (f"0{wire.PORT}", f"+{wire.PORT}", str(wire.PORT + 65536), "0", "x"):
        headers = {**routing, "E2b-Sandbox-Port": port}
        reply = httpx.post(server.url, content=hello, headers=headers, timeout=120)
        assert (reply.status_code, "port is not open" in reply.json()["message"]) == (502, True)


def test_e2bs_wordings(container, create):
    sandbox = create(container)
    listen(sandbox, "::1", 8000)
    assert client(container, sandbox, 8000).get("/").is_success
    assert client(container, sandbox, 8000).get("/garbage").json()["code"] == 502
    closed = client(container, sandbox, 8001).get("/").json()
    assert (closed["code"], closed["sandboxId"], closed["port"]) == (502, sandbox.sandbox_id, 8001)
    assert "port is not open" in closed["message"]
    with client(container, sandbox, 8000).stream("GET", "/stream") as stream:
        sandbox.kill()
        with pytest.raises(httpx.TransportError):
            stream.read()
    assert "was not found" in client(container, sandbox, 8000).get("/").json()["message"]


def test_an_error_page_shows_what_the_request_named_as_text(container):
    headers = {"E2b-Sandbox-Id": "<b>", "E2b-Sandbox-Port": "80", "User-Agent": "Mozilla/5.0"}
    page = httpx.get(container.url, headers=headers)
    assert (page.status_code, "<b>" in page.text, "&lt;b&gt;" in page.text) == (502, False, True)


def test_private_ports_and_the_servers_credentials(container, create):
    sandbox, other = (create(container, network={"allow_public_traffic": False}) for _ in range(2))
    listen(sandbox, "0.0.0.0", 8000)
    web, access = (
        client(container, sandbox, 8000),
        container.envd(sandbox).headers["X-Access-Token"],
    )
    for wrong in ("", other.traffic_access_token, access):
        assert web.get("/", headers={"E2B-Traffic-Access-Token": wrong}).status_code == 403
    ours = {
        "E2B-Traffic-Access-Token": sandbox.traffic_access_token,
        "X-Access-Token": access,
        "Authorization": f"Bearer {container.env['E2B_API_KEY']}",
    }
    seen = web.get("/", headers={**ours, "X-API-Key": "the-apps-own"}).json()
    assert seen["x-api-key"] == "the-apps-own"
    assert not {name.lower() for name in ours} & seen.keys()


def test_the_ingress_options(container, create, internet):
    options = {
        "mask_request_host": "app:${PORT}",
        "https_ports": [8443],
        "expose_localhost_ports": False,
    }
    sandbox = create(container, network=options)
    sandbox.files.write("own.pem", internet.authority.issue("whatever.test"))
    listen(sandbox, "0.0.0.0", 8443, "own.pem")
    listen(sandbox, "127.0.0.1", 8000)
    web = client(container, sandbox, 8443)
    seen = web.get("/").json()
    assert (seen["host"], seen["x-forwarded-host"]) == ("app:8443", web.headers["Host"])
    assert "port is not open" in client(container, sandbox, 8000).get("/").text
    assert options.items() <= sandbox.get_info().network.items()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_get_host_works_after_space_env_alone(container, create, outside, scheme):
    listen(sandbox := create(container), "127.0.0.1", 8000)
    clients = f"""
        url={scheme}://{sandbox.get_host(8000)}/
        curl -sS $url
        node -e "fetch('$url').then((reply) => reply.text()).then(console.log)"
        {sys.executable} -c "if True:
            import httpx, urllib.request
            print(httpx.get('$url').text, urllib.request.urlopen('$url').read().decode())"
    """
    node = conda.programs(outside, f"nodejs={environments.NODE}")

    printed = subprocess.check_output(
        ["sh", "-ec", f"{container.space('env')}{clients}"],
        env={"PATH": f"{node}:/usr/bin"},
        text=True,
    )

    assert printed.count(f'"x-forwarded-proto": "{scheme}"') == 4


def test_the_local_ca_serves_any_user_and_strict_clients(container, create):
    listen(sandbox := create(container), "127.0.0.1", 8000)
    script = f"{container.space('env')}\ncat $SSL_CERT_FILE"
    bundle = subprocess.check_output(["sh", "-c", script], env={}, user=65534, text=True)
    context = ssl.create_default_context(cadata=bundle)
    context.verify_flags |= ssl.VERIFY_X509_STRICT

    assert echoes_over_websocket(container, sandbox, 8000, "wss", ssl=context)
    assert httpx.get(f"https://127.0.0.1:{container.port}/health", verify=context).is_success


def test_the_variables_name_no_bundle_on_a_machine_that_lacks_it(container):
    script = f"mount -t tmpfs none {uids.RUN_DIRECTORY}\n{container.space('env')}\nenv"
    exported = subprocess.check_output(
        ["unshare", "--mount", "sh", "-ec", script], env={"PATH": os.defpath}
    )
    assert b"E2B_API_KEY" in exported
    assert b".pem" not in exported


@pytest.mark.slow
def test_with_a_given_certificate_only_loopback_may_use_plain_http(tmp_path, internet):
    authority = Authority(tmp_path / "ca.pem", "Company")
    (tmp_path / "server.pem").write_bytes(authority.issue("127.0.0.1"))
    with serving(ThisMachine(), "container", "--tls-cert", str(tmp_path / "server.pem")) as server:
        context = ssl.create_default_context(cadata=authority.certificate)
        assert httpx.get(f"https://127.0.0.1:{server.port}/health", verify=context).is_success
        from_afar = httpx.Client(transport=httpx.HTTPTransport(local_address=ROUTER))
        assert from_afar.get(f"{server.url}/health").json() == {"code": 400, "message": "use https"}


def test_the_interpreters_port_needs_a_token_even_where_ports_are_public(container, create):
    sandbox = create(container)
    listen(sandbox, "0.0.0.0", 49999)
    web, access = client(container, sandbox, 49999), container.envd(sandbox).headers
    for name, token in (
        ("E2B-Traffic-Access-Token", sandbox.traffic_access_token),
        ("X-Access-Token", access["X-Access-Token"]),
    ):
        assert web.get("/", headers={name: token}).status_code == 200
        assert web.get("/", headers={name: "wrong"}).status_code == 401
    assert web.get("/").status_code == 401
