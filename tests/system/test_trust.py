"""Every common client accepts the gateway's certificate, however it is started."""

import shlex
import sys

import pytest
from e2b import Sandbox

from core.guest.agent import trust
from core.machines.guest_kit import TRUST_COMMAND
from tests.harness import guests, package_hosts
from tests.harness.hosts import ThisMachine
from tests.harness.marks import slow_on_firecracker
from tests.harness.servers import eventually, serving

STARTS = {"user": "", "sudo": "sudo", "empty": "env -i"}
PYTHON = "/usr/local/bin/python -c"
FETCH = """-e 'fetch("https://HOST/PATH").then(reply => reply.text())'"""
BROWSE = "--headless --no-sandbox --disable-gpu --dump-dom https://HOST/PATH"
GRPC = """import grpc
grpc.secure_channel("HOST", grpc.ssl_channel_credentials()).unary_unary("/PATH")(b"", timeout=20)"""
CERTIFI = """import certifi, ssl, urllib.request
context = ssl.create_default_context(cafile=certifi.where())
urllib.request.urlopen("https://HOST/PATH", context=context).read()"""
JAVA = """import java.net.http.*;
class Get {
    public static void main(String[] words) throws Exception {
        var request = HttpRequest.newBuilder(java.net.URI.create(words[0])).build();
        HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.discarding());
    }
}"""
UV = "/usr/local/bin/uv pip install --no-cache -p /tmp/venv -i https://HOST/PATH nothing"
RAW = r"printf 'GET /PATH HTTP/1.1\r\nHost: HOST\r\nConnection: close\r\n\r\n'"


def piped_to(client):
    return shlex.join(["sh", "-c", f"{RAW} | timeout 10 {client}"])


IN_BASE = {
    "openssl": "curl https://HOST/PATH",
    "openssl-directory": piped_to(
        "openssl s_client -quiet -verify_return_error -no-CAfile -no-CAstore "
        "-CApath /etc/ssl/certs -connect HOST:443"
    ),
    "gnutls": "wget -O- https://HOST/PATH",
    "go": "env GH_TOKEN=none gh api https://HOST/PATH",
    "node": f"node {FETCH}",
    "python": f"""{PYTHON} 'import urllib.request as r; r.urlopen("https://HOST/PATH").read()'""",
    "pip": "/usr/local/bin/pip download --retries 0 --index-url https://HOST/PATH nothing",
}
INSTALLED_LATER = {
    "certifi": f"{PYTHON} '{CERTIFI}'",
    "requests": f"""{PYTHON} 'import requests; requests.get("https://HOST/PATH")'""",
    "httpx-in-a-venv": """/tmp/venv/bin/python -c 'import httpx; httpx.get("https://HOST/PATH")'""",
    "grpc": f"{PYTHON} '{GRPC}'",
    "cargo": "cargo info --index sparse+https://HOST/PATH/ nothing",
    "rustls": f"{UV} --system-certs",
    "java": "java /tmp/Get.java https://HOST/PATH",
    "nss": piped_to("tstclnt -D -b -h HOST -p 443"),
    "chromium": f"chromium --user-data-dir=$(mktemp -d) {BROWSE}",
    "chromium-without-policies": f"chromium-headless-shell {BROWSE}",  # As Playwright runs it.
}
INSTALL = """
from e2b import Sandbox

sandbox = Sandbox.create(timeout=3600, memory_mb=2048)
sandbox.commands.run('''set -e
    sudo apt-get update
    sudo apt-get install --yes --no-install-recommends default-jre-headless cargo
    sudo apt-get install --yes --no-install-recommends libnss3-tools chromium{,-headless-shell}
    pip install grpcio requests uv
    python -m venv /tmp/venv && /tmp/venv/bin/pip install httpx
''', timeout=1200)
print(sandbox.sandbox_id)
"""


def failures(sandbox, internet, clients, host="a.test", starts=STARTS):
    """What each client said whose request did not reach the origin."""
    said = {}
    for client, command in clients.items():
        for start, prefix in starts.items():
            path = f"{client}/{start}"
            script = f"{prefix} {command} 2>&1 || true".replace("PATH", path).replace("HOST", host)
            output = sandbox.commands.run(script, timeout=600).stdout
            if not any(f" /{path}" in each.detail for each in internet.requests()):
                said[path] = output[-500:]
    internet.reset()
    return said


@pytest.fixture(scope="module")
def equipped(outside, internet):
    """A sandbox of `base` that has installed more clients while it ran."""
    with serving(ThisMachine(), "container") as server:
        hosts = package_hosts.PIP + package_hosts.of_apt()
        with package_hosts.reached_by(server, outside, hosts) as run:
            sandbox_id = run(shlex.join([sys.executable, "-c", INSTALL]))
        sandbox = Sandbox.connect(sandbox_id, timeout=3600, **server.options)
        sandbox.files.write("/tmp/Get.java", JAVA)
        yield sandbox


@slow_on_firecracker
def test_the_clients_in_base(server, create, internet):
    assert failures(create(server, network=guests.only("a.test")), internet, IN_BASE) == {}


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_clients_that_are_installed_later(equipped, internet):
    equipped.update_network(guests.only("a.test"))
    assert failures(equipped, internet, INSTALLED_LATER) == {}
    # uv has authorities of its own, and no setting against that which all of its releases accept.
    assert failures(equipped, internet, {"uv": UV}).keys() == {"uv/empty"}


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_an_authority_that_the_user_adds(equipped, internet):
    """With no policy the gateway splices, so each client meets the origin's own certificate."""
    equipped.update_network({})
    clients = IN_BASE | INSTALLED_LATER | {"node-of-its-makers": f"node --use-bundled-ca {FETCH}"}
    as_user = {"user": ""}
    assert failures(equipped, internet, clients, starts=as_user).keys() == {
        f"{client}/user" for client in clients
    }

    path = "/usr/local/share/ca-certificates/company.crt"
    equipped.files.write(path, internet.authority.certificate, user="root")
    equipped.commands.run("sudo update-ca-certificates", timeout=300)

    assert failures(equipped, internet, clients, starts=as_user) == {}


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_jdk_with_its_own_store_is_taught_by_one_command(equipped, internet):
    equipped.update_network(guests.only("a.test"))
    equipped.commands.run(
        "cp -rL /usr/lib/jvm/default-java ~/jdk; store=~/jdk/lib/security/cacerts; "
        "keytool -delete -keystore $store -storepass changeit -alias debian:space.pem",
        timeout=300,
    )
    java, start = {"java": "/home/user/jdk/bin/java /tmp/Get.java https://HOST/PATH"}, {"user": ""}
    assert "PKIX" in "".join(failures(equipped, internet, java, starts=start).values())

    equipped.commands.run(f"sudo {TRUST_COMMAND} ~/jdk", timeout=300)

    assert failures(equipped, internet, java) == {}


def test_a_client_that_cannot_be_taught_is_explained_once_in_the_log(container, create, internet):
    sandbox = create(container, network=guests.only("*.a.test"))
    pinned = {"curl": "curl --pinnedpubkey sha256//pinned https://HOST/PATH"}
    late = {"node": f"node --use-bundled-ca {FETCH}"}  # It checks after the handshake.

    assert not failures(sandbox, internet, {"curl": IN_BASE["openssl"]}, "trusting.a.test")
    assert len(failures(sandbox, internet, pinned, "pinned.a.test")) == 3
    assert failures(sandbox, internet, late, "late.a.test").keys() == {"node/empty"}

    eventually(lambda: "TLS connection to late.a.test" in container.sandbox_log(sandbox))
    log = container.sandbox_log(sandbox)
    assert log.count("TLS connection to pinned.a.test") == 1
    assert "trusting.a.test" not in log
    assert TRUST_COMMAND in log


def test_sudo_keeps_every_variable(container, create):
    kept = create(container).commands.run("sudo env").stdout.splitlines()
    assert {f"{name}={value}" for name, value in trust.ENV.items()} <= set(kept)
