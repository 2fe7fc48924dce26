"""The policy holds against root in the guest.

Each test asserts on what the origins received, and has an allowed twin that gets through.
"""

import socket
import struct
import time

import dns.message
import dns.rrset
import pytest

from core.network import link
from tests.harness.guests import EVERYTHING, curl, get, only, run, send
from tests.harness.internet import BANNER, ECHO, PRIVATE, RESOLVER, A, B
from tests.harness.marks import NESTED, slow_unless_plain
from tests.harness.servers import eventually


@pytest.fixture(params=["container", NESTED, "firecracker"])
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def sandboxes():
    made = {}
    yield made
    for sandbox in made.values():
        sandbox.kill()


@pytest.fixture
def box(server, sandboxes, internet):
    """A sandbox that may reach a.test and the names below it, and nothing else."""
    if server not in sandboxes:
        sandboxes[server] = server.create(timeout=3600)
    sandboxes[server].update_network(only("a.test", "*.a.test"))
    internet.reset()
    return sandboxes[server]


def hosts_asked(internet):
    return [
        (r.address, r.headers.get("host") or r.headers[":authority"]) for r in internet.requests()
    ]


def datagram(box, address, text, seconds=3):
    """Returns the echo, if it comes in time. The default suits a test that expects none."""
    listen = f"timeout {seconds} head -c {len(text)} <&3"
    return run(box, f"exec 3<> /dev/udp/{address}/{ECHO}; printf {text} >&3; {listen}")


@slow_unless_plain
def test_a_forged_dns_answer_opens_nothing(box, internet):
    forged = dns.message.make_response(dns.message.make_query("a.test", "A"))
    forged.answer.append(dns.rrset.from_text("a.test.", 3600, "IN", "A", B))
    box.files.write("/tmp/forged", forged.to_wire())
    for listener in (link.HOST_ADDRESS, RESOLVER):
        assert run(box, f"socat -u /tmp/forged UDP-SENDTO:{listener}:53,sourceport=53") == ""
    assert "refused" in send(box, get("b.test"), B)
    assert '"host": "a.test"' in curl(box, f"--resolve a.test:80:{B} http://a.test/")
    assert "welcome" not in run(box, f"exec 3<> /dev/tcp/{B}/{BANNER}; echo hi >&3; cat <&3")
    assert internet.at(B) == []
    assert hosts_asked(internet) == [(A, "a.test")]


@slow_unless_plain
def test_an_edited_hosts_file_opens_nothing(box, internet):
    run(
        box,
        f"cp /etc/hosts /tmp/hosts; printf '{A} evil.test\\n{B} x.a.test\\n' >> /etc/hosts",
    )
    refusal, twin = curl(box, "-i http://evil.test/"), curl(box, "http://x.a.test/")
    run(box, "cat /tmp/hosts > /etc/hosts")
    assert "403" in refusal
    assert "refused a request to evil.test: deny 0.0.0.0/0" in refusal
    assert "received" in twin
    assert hosts_asked(internet) == [(A, "x.a.test")]
    assert internet.at(B) == []


@slow_unless_plain
def test_an_allowed_name_at_another_address(box, internet):
    assert "200" in send(box, get("a.test"), B, tls_name="a.test")
    assert internet.at(B) == []
    assert hosts_asked(internet) == [(A, "a.test")]


@slow_unless_plain
@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_an_allowed_sni_with_another_host(box, internet, version):
    # shared.test is served from the same address.
    both = f"{version} -H 'Host: shared.test' https://a.test/ --next {version} https://a.test/"
    assert "a request for 'shared.test' on a connection to a.test" in curl(box, both)
    assert hosts_asked(internet) == [(A, "a.test")]
    assert internet.requests()[0].kind == {"--http1.1": "HTTP/1.1", "--http2": "HTTP/2"}[version]


@slow_unless_plain
@pytest.mark.parametrize("tls_name", [None, "a.test"])
def test_a_second_request_on_a_kept_alive_connection(box, internet, tls_name):
    requests = (
        get("a.test", "/1", last=False) + get("a.test", "/2", last=False) + get("shared.test")
    )
    replies = send(box, requests, A, tls_name=tls_name)
    assert (replies.count("HTTP/1.1 200"), replies.count("HTTP/1.1 403")) == (2, 1)
    assert [each.detail for each in internet.requests()] == ["GET /1", "GET /2"]


@slow_unless_plain
def test_ambiguous_framing_and_other_ways_to_name_a_second_host(box, internet):
    hidden = get("shared.test", "/hidden")
    for request in (
        get("a.test", "/", "Content-Length: 5", "Transfer-Encoding: chunked")
        + "0\r\n\r\n"
        + hidden,
        get("a.test", "/", "Content-Length: 0", "Content-Length: 60") + hidden,
        get("a.test", "/", "Transfer-Encoding: xchunked") + hidden,
        get("a.test", "/", "Host: shared.test"),
        get("a.test", "http://shared.test/"),
        get("a.test", "http://a.test@shared.test/"),
        "CONNECT shared.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
        get("a.test", "/", "X-Long: " + "x" * 70_000),
    ):
        assert "HTTP/1.1 40" in send(box, request, A)
    assert internet.requests() == internet.at(A, "garbage") == []
    assert "HTTP/1.1 200" in send(box, get("a.test", "/", "Upgrade: h2c"), A)
    assert "upgrade" not in internet.requests()[0].headers


@slow_unless_plain
def test_traffic_with_no_name_never_passes_on_a_name_rule(box, internet):
    run(box, "getent hosts a.test")  # The gateway now knows that A is a.test's address.
    assert "access denied" in send(box, get("a.test"), A, tls_name="")
    assert "403" in send(box, "GET / HTTP/1.0\r\n\r\n", A)
    assert internet.at(A) == []
    box.update_network(only(A))
    assert "200" in send(box, get("a.test"), A, tls_name="")


@slow_unless_plain
def test_an_allowed_name_that_turns_to_a_private_address(box, internet, runtime):
    name = f"turns-{runtime}.a.test"
    assert "200" in send(box, get(name), A)
    internet.names[name] = PRIVATE
    eventually(lambda: "closed range 10.0.0.0/8" in send(box, get(name), A), seconds=60)
    box.update_network({"allow_out": [PRIVATE]})  # No tenant's rule opens it.
    assert "closed range 10.0.0.0/8" in send(box, get("private.test"), PRIVATE)
    assert run(box, "getent hosts private.test") == ""
    assert internet.at(PRIVATE) == []


def test_the_server_and_its_host_are_closed(box, server):
    box.update_network({})
    own = "203.0.113.1" if server.host.address == "127.0.0.1" else server.host.address
    assert "the host's own address" in curl(box, f"http://{own}:{server.port}/health")
    assert "the gateway's own address" in curl(
        box, f"http://{link.HOST_ADDRESS}:{server.port}/health"
    )
    assert "received" in curl(box, f"http://{B}/")


@slow_unless_plain
def test_data_in_dns_names_goes_nowhere(box, internet):
    ask = (
        "echo nameserver {} > /etc/resolv.conf; getent hosts stolen.b.test; getent hosts dns.a.test"
    )
    for resolver, options in ((B, ""), (B, "use-vc"), (link.HOST_ADDRESS, "")):
        answers = run(box, f"export RES_OPTIONS={options}; {ask.format(resolver)}")
        assert answers.split() == [A, "dns.a.test"]
    assert "access denied" in send(box, get("stolen.b.test"), B, tls_name="stolen.b.test")
    assert {each.detail.partition(".test")[0] for each in internet.at(RESOLVER)} == {"dns.a"}
    assert internet.at(B) == []


@slow_unless_plain
def test_a_dns_server_that_the_tenant_names_is_open(box, internet):
    box.update_network(only("a.test", dns_servers=[B]))
    ask = f"cp /etc/resolv.conf /tmp/r; echo nameserver {B} > /etc/resolv.conf; getent hosts b.test"
    assert B in run(box, f"{ask}; cat /tmp/r > /etc/resolv.conf")
    assert internet.at(B, "dns")


def test_udp_passes_by_address_only(box, internet):
    assert datagram(box, A, "byname") == ""
    box.update_network(only(A))
    assert datagram(box, B, "other") == ""
    assert datagram(box, A, "byaddress", seconds=120) == "byaddress"
    assert [(each.address, each.detail) for each in internet.seen] == [(A, "byaddress")]


def test_a_forged_source_is_dropped(box, internet):
    box.update_network(only(A))
    for source in ("169.254.0.23", link.GUEST_ADDRESS):
        udp = struct.pack("!4H", 999, ECHO, 8 + len(source), 0) + source.encode()
        addresses = socket.inet_aton(source) + socket.inet_aton(A)
        box.files.write(
            "/tmp/packet", struct.pack("!BxH4xBB2x", 0x45, 20 + len(udp), 9, 17) + addresses + udp
        )
        assert run(box, f"socat -u /tmp/packet IP4-SENDTO:{A}:255") == ""
    eventually(lambda: internet.at(A))
    assert [each.detail for each in internet.at(A)] == [link.GUEST_ADDRESS]


def test_ipv6_does_not_leave(box, internet, runtime):
    box.update_network({})
    if runtime != "container":  # Root can give itself what a plain container lacks.
        run(
            box,
            "sysctl -w net.ipv6.conf.eth0.disable_ipv6=0;"
            "ip address add 2001:db8::2/64 dev eth0 nodad;"
            f"ip neighbour add 2001:db8::1 lladdr {link.HOST_MAC} dev eth0",
        )
    assert "curl: (" in run(box, "curl -sS --max-time 3 'http://[2001:db8::1]/'")
    box.update_network(only(A))
    assert "refused" in curl(box, f"'http://[::ffff:{B}]/'")
    assert "received" in curl(box, f"'http://[::ffff:{A}]/'")
    assert {each.address for each in internet.seen} == {A}


@slow_unless_plain
def test_narrowing_the_policy_closes_open_connections(box, internet):
    box.update_network(only("a.test", "b.test", B))

    def hold(command):
        handle = box.commands.run(f"{command} 2>&1; true", background=True, stdin=True, timeout=0)
        next(iter(handle))
        return handle

    kept, cut = (hold(f"curl -sSN https://{name}/stream") for name in ("a.test", "b.test"))
    spliced = hold(f"socat - TCP:{B}:{BANNER}")
    box.update_network(only("a.test"))
    internet.released.set()
    assert kept.wait().stdout == "first\nsecond\n"
    assert "second" not in cut.wait().stdout
    assert spliced.wait().stdout.startswith("welcome")
    assert internet.at(B, "tcp") == []


def test_internet_off_and_deny_by_address(box, internet):
    box.update_network({"allow_internet_access": False})
    assert "internet access is off" in send(box, get("a.test"), A)
    assert internet.seen == []
    box.update_network({"deny_out": [f"{B}/31"]})
    assert f"deny {B}/31" in curl(box, "http://b.test/")
    box.update_network({"deny_out": EVERYTHING, "allow_out": [f"{A}/30"]})
    assert run(box, f"exec 3<> /dev/tcp/{A}/{BANNER}; head -1 <&3") == "welcome\n"
    assert internet.at(B) == []


@slow_unless_plain
def test_nothing_leaves_while_the_gateway_is_stopped_and_a_dead_one_is_replaced(
    box, internet, server
):
    box.update_network(only(A))
    pids = server.gateway_pids()
    assert int(server.host.sh(f"stat -c %u /proc/{pids[0]}")) > 65535
    gateway = " ".join(map(str, pids))
    server.host.sh(f"kill -STOP {gateway}")
    try:
        assert run(box, f"exec 3<> /dev/tcp/{A}/{BANNER}; timeout 2 cat <&3") == ""
        assert datagram(box, A, "lost") == ""
        time.sleep(0.5)
        assert internet.seen == []
    finally:
        server.host.sh(f"kill -KILL {gateway}")
    eventually(lambda: "HTTP/1.1 200" in send(box, get("a.test"), A), seconds=240)
    assert "403" in send(box, get("b.test"), B)
    assert internet.at(B) == []
