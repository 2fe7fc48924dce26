"""What is allowed works: protocols, clients, proxies, the operator's settings and the audit log."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from core.attachments.egress.gateway.tenant import MAX_WAITING
from tests.harness import origins
from tests.harness.guests import curl, get, header_rule, only, run, send
from tests.harness.hosts import ThisMachine
from tests.harness.internet import (
    BANNER,
    ECHO,
    HTTP_PROXY,
    PRIVATE,
    PROXY,
    RESOLVER,
    SOCKS,
    SOCKS_TLS,
    A,
    B,
)
from tests.harness.servers import eventually, serving

versions = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


@pytest.fixture(autouse=True)
def quiet_internet(internet):
    internet.reset()


@pytest.fixture
def box(container, create):
    return create(container, network=only("a.test", "*.a.test"))


@versions
def test_large_bodies_both_ways_and_many_at_once(box, version):
    expected = hashlib.sha256(origins.BIG).hexdigest()
    many = " ".join(f"-o /tmp/big{n} https://a.test/big" for n in range(6))
    sums = curl(box, f"{version} --parallel --no-progress-meter {many}; sha256sum /tmp/big?")
    assert sums.split()[::2] == [expected] * 6
    reply = curl(
        box, f"{version} -H 'Expect: 100-continue' --data-binary @/tmp/big0 https://a.test/"
    )
    assert json.loads(reply)["received"] == len(origins.BIG)


@versions
def test_a_streamed_response_is_not_buffered(box, internet, version):
    stream = box.commands.run(f"curl -sSN {version} https://a.test/stream", background=True)
    assert next(iter(stream))[0] == "first\n"
    internet.released.set()
    assert stream.wait().stdout == "first\nsecond\n"


@versions
def test_an_origin_that_leaves_finishes_its_response_and_is_dialled_again(box, internet, version):
    replies = curl(
        box, f"{version} --rate 5/s https://a.test/bye https://a.test/ -w '%{{http_code}}'"
    )
    assert replies.count('"received": 0}200') == 2
    assert len(internet.at(A, "connection")) == 2


def test_a_client_learns_that_an_http2_origin_is_leaving(box):
    script = """s = http2.connect("https://a.test"); s.request({":path": "/stream-then-bye"}).end();
        s.on("goaway", () => { console.log("goaway"); process.exit() })"""
    assert run(box, f"timeout 60 node -e '{script}'") == "goaway\n"


NEVER_READING = r"""
import socket, ssl, sys, time
def frame(kind, flags, stream, body):
    return len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body
(context := ssl.create_default_context()).set_alpn_protocols(["h2"])
no_window = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b"\0\4" + bytes(4))
asks = [frame(1, 5, n, b"\x82\x87\4\4/big\1\6a.test") for n in range(1, 11, 2)]
held = []
for _ in range(int(sys.argv[1])):
    tcp = socket.create_connection(("a.test", 443))
    held.append(context.wrap_socket(tcp, server_hostname="a.test"))
    held[-1].sendall(no_window + b"".join(asks))
time.sleep(900)
"""


@pytest.mark.slow
def test_downloads_that_are_never_read_fill_only_their_teams_share(container, box, create):
    box.files.write("stall.py", NEVER_READING)
    box.commands.run(f"python3 stall.py {MAX_WAITING // 2**20}", background=True, timeout=0)
    newest = f"/v1/audit?order=newest&sandbox={box.sandbox_id}"
    eventually(lambda: "share of unread HTTP/2 data" in container.api.get(newest).text, 240)
    key = container.space("keys", "create", "--team", "reading")
    other = create(container, api_key=key, network=only("a.test"))
    assert curl(other, "--http2 https://a.test/big | wc -c") == f"{len(origins.BIG)}\n"


def test_a_request_that_the_guest_gives_up_on_ends_at_the_origin(box, internet):
    waiting = box.commands.run("exec curl --http1.1 https://a.test/silent", background=True)
    eventually(internet.requests)
    assert not internet.at(A, "hung up")
    assert waiting.kill()
    eventually(lambda: internet.at(A, "hung up"))


def test_the_origin_chooses_the_protocol_and_trailers_pass(box, internet):
    assert "x-trailer: last" in curl(box, "--http2 -D - https://a.test/")
    assert "HTTP/1.1 200" in curl(box, "--http2 -I https://old.a.test/")
    assert [each.kind for each in internet.requests()] == ["HTTP/2", "HTTP/1.1"]
    assert "x-trailer: last" in curl(box, "--http1.1 --raw https://a.test/trailer")
    assert curl(box, "--http1.0 --raw https://a.test/trailer").endswith('"received": 0}')


def test_a_websocket(box):
    handshake = get("a.test", "/", "Connection: Upgrade", "Upgrade: websocket", last=False)
    assert send(box, handshake + "frame", A, tls_name="a.test").endswith("\r\n\r\nframe")


def test_an_origin_must_prove_its_name(box, internet):
    reply = curl(box, "-i https://untrusted.a.test/")
    assert "502" in reply
    assert "certificate could not be verified" in reply
    assert internet.requests() == []


@pytest.mark.parametrize(
    "client",
    [
        "wget -qO /dev/null {}",
        "git ls-remote {}",
        "python -c 'import urllib.request as r; r.urlopen(\"{}\")'",
        "sudo pip download -d /tmp --retries 0 --index-url {} thing",
        "pip download -d /tmp --retries 0 --index-url {} thing",
        "node -e 'fetch(\"{}\")'",
        "npm ping --fetch-retries 0 --registry {}",
        "/usr/lib/apt/apt-helper download-file {} /tmp/file",
        "update-ca-certificates --fresh && env -i curl {}",
    ],
    ids=lambda client: client[:12],
)
def test_clients_trust_the_gateway(box, internet, client):
    output = run(box, client.replace("{}", "https://a.test/x"))
    assert internet.requests(), output


def test_with_no_policy_traffic_is_untouched(container, create, internet):
    box = create(container)
    box.files.write("/tmp/origin.crt", internet.authority.certificate)
    assert "received" in curl(box, "--cacert /tmp/origin.crt https://a.test/")
    assert run(box, f"echo half | socat -t 30 - TCP:b.test:{BANNER}") == "welcome\nhalf\n"
    one = "dd count=1 status=none"  # One read and one write, so one datagram.
    big = f"exec 3<> /dev/udp/{A}/{ECHO}; {one} bs=4000 < /dev/zero >&3; {one} bs=64K <&3 | wc -c"
    assert run(box, big) == "4000\n"
    txt = "node -e 'dns.resolveTxt(\"a.test\", (_, found) => console.log(found[0][0]))'"
    assert run(box, txt) == "hello\n"


def test_a_silent_connection_is_probed_before_a_nat_would_drop_it(container, create):
    create(container).commands.run(f"sleep 60 | socat - TCP:{B}:{BANNER}", background=True)

    listing = f"ss --tcp --numeric --options --no-header state established dst {B}:{BANNER}"
    timer = eventually(lambda: re.search(r"keepalive,([^,]+),", container.host.sh(listing)))
    assert re.fullmatch(r"1min|\d+sec", timer[1])


@pytest.mark.slow
def test_the_hosts_search_domains_are_not_the_sandboxs(internet, create):
    as_in_a_pod = f"nameserver {RESOLVER}\nsearch a.test b.test\noptions ndots:5\n"
    before = (resolver := Path("/etc/resolv.conf")).read_text()
    assert before == f"nameserver {RESOLVER}"  # So it is the tests' own.
    resolver.write_text(as_in_a_pod)
    try:
        with serving(ThisMachine(), "container") as server, server.create() as box:
            found = run(box, "getent ahostsv4 shared.test database.namespace || true")
    finally:
        resolver.write_text(before)

    assert {line.split()[0] for line in found.splitlines()} == {A}
    asked = {each.detail for each in internet.at(RESOLVER, "dns")}
    assert asked == {"shared.test", "database.namespace"}


def test_a_rule_touches_https_to_its_host_only(container, create, internet):
    rules = header_rule("*.a.test", Who="wildcard", Other="1") | header_rule(
        "x.a.test", Who="exact"
    )
    box = create(container, network={"rules": rules})
    urls = "https://x.a.test https://y.z.a.test http://x.a.test https://a.test"
    curl(box, f"--insecure -H 'who: guest' {urls}")
    assert [(r.headers["who"], r.headers.get("other")) for r in internet.requests()] == [
        *(("exact", None), ("wildcard", "1"), ("guest", None), ("guest", None))
    ]
    assert run(box, f"exec 3<> /dev/tcp/{A}/{BANNER}; head -1 <&3") == "welcome\n"
    box.update_network(only("b.test", rules=rules))
    assert "Could not resolve" in curl(box, "https://x.a.test")  # A rule opens nothing.


def test_a_tenants_socks_proxy(container, create, internet):
    login = {"username": "me", "password": "open sesame"}
    box = create(
        container, network=only("a.test", B, egress_proxy={"address": f"{PROXY}:{SOCKS}", **login})
    )
    assert "received" in curl(box, "https://a.test/")
    assert run(box, f"exec 3<> /dev/tcp/{B}/{BANNER}; head -1 <&3") == "welcome\n"
    assert "403" in send(box, get("shared.test"), A)
    assert [each.detail for each in internet.at(PROXY, "socks")] == ["a.test:443", f"{B}:{BANNER}"]
    assert "open sesame" not in container.api.get(f"/sandboxes/{box.sandbox_id}").text

    tls = {"ca_cert": internet.authority.certificate}
    box.update_network(
        only("a.test", egress_proxy={"address": f"proxy.test:{SOCKS_TLS}", "tls": tls, **login})
    )
    assert "received" in curl(box, "https://a.test/")
    assert len(internet.at(PROXY, "socks")) == 3

    internet.reset()
    for proxy, reason in (
        ({"address": f"{PROXY}:{SOCKS}", **login, "password": "no"}, "refused the username"),
        ({"address": f"{PROXY}:9"}, "cannot connect"),
        ({"address": f"private.test:{SOCKS}", **login}, "closed range"),
        ({"address": f"[::ffff:{PRIVATE}]:{SOCKS}", **login}, "closed range"),
    ):
        box.update_network(only("a.test", egress_proxy=proxy))
        assert reason in curl(box, "https://a.test/")
    assert internet.at(A) == internet.at(PRIVATE) == []


@pytest.mark.slow
def test_the_operators_mirror_ceiling_exemption_and_limit(internet):
    flags = ("--egress-private-allow", "private.test", "--egress-tls-exempt", "pinned.a.test")
    ceiling = ("--egress-ceiling", "*.a.test,private.test", "--egress-ceiling", B)
    limit = ("--egress-max-connections", "5")
    with serving(ThisMachine(), "container", *flags, *ceiling, *limit) as server:
        box = server.create()
        box.files.write("/tmp/origin.crt", internet.authority.certificate)
        assert "received" in curl(box, "https://private.test/")
        assert "403" in send(box, get("other.private.test"), PRIVATE)
        assert "received" in curl(box, "--cacert /tmp/origin.crt https://pinned.a.test/")
        assert "received" in curl(box, "https://x.a.test/")
        internet.reset()
        box.update_network({"allow_out": [A, PRIVATE]})
        assert "operator's ceiling" in send(box, get("shared.test"), A)
        assert "403" in curl(box, f"-i http://{PRIVATE}/")
        box.update_network({"egress_proxy": {"address": f"data.b.test:{SOCKS}"}})
        send(box, get("b.test"), B)
        eventually(lambda: "proxy is not in the operator's ceiling" in server.space("audit"))
        assert internet.seen == []
        box.update_network(only("x.a.test"))
        assert "Could not resolve" in curl(box, "https://private.test/")

        box.update_network({})
        hold = (
            f"for n in 1 2 3 4 5 6 7; do exec {{fd}}<> /dev/tcp/{B}/{BANNER}; head -1 <&$fd; done"
        )
        assert run(box, hold).count("welcome") == 5
        assert run(server.create(), hold).count("welcome") == 5
        eventually(lambda: "limit of 5 connections" in server.space("audit"))


@pytest.mark.slow
def test_the_operators_http_proxy_carries_everything(internet):
    proxy = ("--egress-proxy", f"http://it:s%40fe@private.test:{HTTP_PROXY}")
    with serving(ThisMachine(), "container", *proxy) as server:
        box = server.create(network=only("a.test", B))
        assert "received" in curl(box, "https://a.test/")
        assert run(box, f"exec 3<> /dev/tcp/{B}/{BANNER}; head -1 <&3") == "welcome\n"
        run(box, f"echo direct | socat -T 1 - UDP:{B}:{ECHO}")
    heads = [each.detail for each in internet.at(PRIVATE, "connect")]
    assert [head.split()[1] for head in heads] == [f"{A}:443", f"{B}:{BANNER}"]
    assert "Proxy-Authorization: Basic aXQ6c0BmZQ==" in heads[0]
    assert internet.at(B, "udp") == []


def test_the_audit_log(container, box):
    follower = subprocess.Popen(
        f"exec {container.command('audit', '--follow', '--json', '--sandbox', box.sandbox_id)}",
        shell=True,
        stdout=subprocess.PIPE,
    )
    with follower:
        try:
            curl(box, "https://a.test/big -o /dev/null https://b.test/")
            assert json.loads(follower.stdout.readline())["name"] == "a.test"
        finally:
            follower.kill()
    send(box, get("a.test", "/", last=False) + get("\x1b[2Jevil"), A)
    box.kill()

    lines = container.api.get(
        "/v1/audit", params={"sandbox": box.sandbox_id, "limit": 1000}
    ).json()["items"]
    summary = [(each["kind"], each["verdict"], each["name"], each["rule"]) for each in lines]
    for kind in ("dns", "tls", "http"):
        assert (kind, "allowed", "a.test", "allow a.test") in summary
    assert ("dns", "refused", "b.test", "deny 0.0.0.0/0") in summary
    (closed,) = (each for each in lines if (each["kind"], each["verdict"]) == ("tls", "closed"))
    assert (closed["address"], closed["port"]) == (A, 443)
    assert closed["received"] > len(origins.BIG) > closed["sent"] > 0

    printed = container.space("audit", "--sandbox", box.sandbox_id)
    assert len(printed.splitlines()) == len(lines)
    assert "evil" in printed
    assert "\x1b" not in printed
    suggestion = container.space("audit", "--sandbox", box.sandbox_id, "--suggest", "--json")
    assert json.loads(suggestion) == {"network": only("a.test"), "refused": ["b.test"]}
    strangers = {"X-API-Key": container.space("keys", "create", "--team", "strangers")}
    assert container.api.get("/v1/audit", headers=strangers).json()["items"] == []


def test_an_open_run_suggests_the_names_that_it_used(container, create):
    box = create(container)
    run(box, f"curl -s http://b.test/; exec 3<> /dev/tcp/{A}/{BANNER}; head -1 <&3")
    box.kill()
    suggestion = container.space("audit", "--sandbox", box.sandbox_id, "--suggest")
    assert suggestion == f"network={json.dumps(only(A, 'b.test'))}"


def test_a_policy_survives_a_restart_of_the_server(container, box):
    box.update_network(only("b.test"))
    container.stop("KILL")
    container.start()
    assert box.get_info().network["allow_out"] == ["b.test"]
    assert "received" in curl(box, "https://b.test/")
    assert "403" in send(box, get("a.test"), A)
