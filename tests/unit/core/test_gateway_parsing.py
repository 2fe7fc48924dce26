"""What the gateway reads from guests and origins, against garbage."""

import asyncio
import contextlib
import ssl

import dns.message
import dns.rcode
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.attachments.egress.gateway import lookups, sniff
from core.attachments.egress.gateway.masking import Masker
from core.attachments.egress.gateway.outbox import Outbox
from core.attachments.egress.gateway.tenant import RECORD_BURST, Flow, Services, Tenant
from core.attachments.egress.policy import OperatorRules, Policy
from core.model.hostnames import host_name
from tests.harness.strategies import damaged, pieces


def client_hello(name):
    context, outgoing = ssl.create_default_context(), ssl.MemoryBIO()
    context.set_alpn_protocols(["h2", "http/1.1"])
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


HELLO = client_hello("Api.A.test")
EXPECTED = sniff.Opening("tls", "api.a.test", (b"h2", b"http/1.1"))
QUERY = dns.message.make_query("secret-data.b.test", "A", id=1).to_wire()
REQUEST = b"GET / HTTP/1.1\r\nAccept: */*\r\nHOST:  A.test:80\r\n\r\n"


@pytest.fixture(scope="module")
def services():
    return Services(OperatorRules(), None, Outbox(None))


@given(pieces(HELLO[5:]))
def test_a_hello_in_any_number_of_records(fragments):
    records = b"".join(HELLO[:3] + len(each).to_bytes(2) + each for each in fragments)
    assert sniff.classify(records) == EXPECTED


def test_no_verdict_on_an_opening_until_all_of_it_is_there():
    for opening in (HELLO, REQUEST):
        assert {sniff.classify(opening[:length]) for length in range(len(opening))} == {None}
    assert sniff.classify(REQUEST) == sniff.Opening("http", "a.test")


def test_openings_without_a_name():
    assert sniff.classify(client_hello(None)).name is None
    assert sniff.classify(b"SSH-2.0-OpenSSH\r\n") == sniff.OPAQUE
    assert sniff.classify(b"GET / HTTP/1.1\r\nHost: 203.0.113.1\r\n\r\n") == sniff.Opening("http")
    assert sniff.classify(b"GET / HTTP/1.1\r\n\r\nHost: a.test\r\n\r\n") == sniff.Opening("http")


@settings(max_examples=2000)
@given(st.binary() | damaged(HELLO) | damaged(REQUEST))
def test_garbage_yields_no_name_but_one_that_it_holds(data):
    opening = sniff.classify(data)
    if opening and opening.name:
        assert host_name(opening.name) == opening.name
        assert opening.name.encode() in data.lower()
    assert sniff.classify(data.ljust(sniff.MAX_OPENING, b"a")) is not None


@settings(max_examples=1500)
@given(st.binary() | damaged(QUERY), st.booleans())
def test_garbage_queries_cause_no_lookup_and_get_no_address(services, wire, over_tcp):
    tenant = Tenant("id", "team", Policy(allow=("a.test",), deny=("0.0.0.0/0",)), services)
    tenant.looking_up = None  # Any lookup would fail the test.
    if reply := asyncio.run(lookups.answer(tenant, wire, over_tcp=over_tcp)):
        assert reply[:2] == wire[:2]
        assert reply[3] & 15 in (dns.rcode.NXDOMAIN, dns.rcode.NOTIMP)
        assert reply[6:8] == bytes(2)  # No answers.


async def test_lookups_are_limited(services):
    tenant, refusals = Tenant("id", "team", Policy(), services), 0
    for _ in range(5000):
        try:
            async with tenant.looking_up():
                pass
        except Exception as refusal:
            refusals += "lookups a second" in str(refusal)
    assert 0 < refusals <= 4000


async def test_a_flood_of_decisions_is_counted_and_not_kept():
    services = Services(OperatorRules(), None, Outbox(None))
    tenant = Tenant("id", "team", Policy(), services)
    for _ in range(3 * RECORD_BURST):
        tenant.record(Flow("udp"), "refused", "deny")
    await tenant.close()
    decisions = [each for delivery in services.outbox.drain() for each in delivery.decisions]
    kept = [each for each in decisions if each.verdict == "refused"]
    gaps = [each.missing for each in decisions if each.verdict == "dropped"]
    assert gaps
    assert len(kept) + sum(gaps) == 3 * RECORD_BURST


SECRET = "sk-sk-sk-1"
STARS = b"*" * len(SECRET)
words = st.sampled_from([SECRET, "sk-", "s", "k-1", "x", "\n"])
texts = st.lists(words).map("".join).map(str.encode)


def masker_for(content_type):
    masker = Masker([SECRET])
    masker.headers([(b"content-type", content_type)])
    return masker


@settings(max_examples=1000)
@given(texts, st.data())
def test_an_echo_in_a_document_is_masked_however_it_is_cut(text, data):
    masker = masker_for(b"application/json")
    masked = b"".join(map(masker, filter(None, data.draw(pieces(text))))) + masker(b"")
    assert masked == text.replace(SECRET.encode(), STARS)


@given(texts, st.data())
def test_a_stream_is_never_held_up_and_never_shows_a_whole_secret(text, data):
    masker, chunks = masker_for(b"text/event-stream"), list(filter(None, data.draw(pieces(text))))
    masked = list(map(masker, chunks))
    assert list(map(len, masked)) == list(map(len, chunks))
    assert SECRET.encode() not in b"".join(masked)


@pytest.mark.parametrize("content_type", [b"application/json", b"text/plain"])
def test_a_partly_right_guess_looks_like_a_wrong_one(content_type):
    guesses = (b"padding-padding-sk-sk-sk", b"padding-padding-sk-sk-zz")
    assert len({len(masker_for(content_type)(guess)) for guess in guesses}) == 1


def test_a_short_value_is_left_alone():
    assert Masker(["short"]).whole(b"short") == b"short"
