"""Connect envelopes, multipart and gzip: however the bytes are cut up, and whatever they are."""

import asyncio
import gzip as standard_gzip

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.model.errors import InvalidRequest, TooLarge
from e2b_compat.envd import envelopes, gzip
from e2b_compat.envd.multipart import MultipartReader
from tests.harness.strategies import pieces

CONTENT_TYPE = "multipart/form-data; boundary=XyZ"
near_boundaries = st.lists(st.sampled_from([b"\r\n", b"--", b"Xy", b"\r", b"a", b"\0"])).map(
    b"".join
)
filenames = st.text("ab/ .;=é€\\", min_size=1, max_size=12)


async def stream(chunks):
    for chunk in filter(None, chunks):
        yield chunk


def collect(generator):
    async def gather():
        return [item async for item in generator]

    return asyncio.run(gather())


async def parts(chunks):
    reader = MultipartReader(CONTENT_TYPE, stream(chunks))
    while part := await reader.next_part():
        yield part.filename, b"".join([chunk async for chunk in reader.content()])


def form(files):
    fields = [("file", file) for file in files]
    return httpx.Request("POST", "/", files=fields, headers={"content-type": CONTENT_TYPE}).read()


@given(st.lists(st.tuples(st.binary(), st.booleans())), st.data())
def test_envelopes_survive_any_chunking(messages, data):
    reader = envelopes.Reader()
    whole = b"".join(envelopes.message(each, is_compressed=flag) for each, flag in messages)
    assert [each for chunk in data.draw(pieces(whole)) for each in reader.feed(chunk)] == messages
    reader.finish()


@given(st.binary(min_size=1) | st.binary(min_size=1, max_size=4).map(lambda end: bytes(4) + end))
def test_any_bytes_are_whole_envelopes_or_a_bad_request(garbage):
    reader = envelopes.Reader()
    try:
        payloads = [each.payload for each in reader.feed(garbage)]
        reader.finish()
    except InvalidRequest:
        return
    assert sum(5 + len(payload) for payload in payloads) == len(garbage)


def test_an_oversized_envelope_is_refused_on_its_header_alone():
    with pytest.raises(TooLarge):
        list(envelopes.Reader().feed(b"\0" + (envelopes.MAX_MESSAGE + 1).to_bytes(4)))


@given(st.lists(st.tuples(filenames, near_boundaries), min_size=1, max_size=4), st.data())
def test_multipart_survives_any_chunking(files, data):
    assert collect(parts(data.draw(pieces(form(files))))) == files


@given(near_boundaries, st.data())
def test_multipart_that_is_cut_short_is_never_taken_as_whole(content, data):
    body = form([("a", content)])
    with pytest.raises(InvalidRequest):
        collect(parts([body[: data.draw(st.integers(0, len(body) - len(b"-\r\n")))]]))


@given(st.binary(max_size=4), st.data())
def test_damaged_multipart_is_parts_or_a_bad_request(damage, data):
    body = form([("a", b"one"), ("b", b"two")])
    at = data.draw(st.integers(0, len(body)))
    try:
        found = collect(parts([body[:at] + damage + body[at + 1 :]]))
    except InvalidRequest:
        return
    assert 1 <= len(found) <= 2


@given(st.lists(st.binary(), min_size=1, max_size=3), st.data())
def test_gzip_members_survive_any_chunking(members, data):
    chunks = data.draw(pieces(b"".join(map(standard_gzip.compress, members))))
    assert b"".join(collect(gzip.decompress(stream(chunks)))) == b"".join(members)


@given(st.binary(), st.data())
def test_gzip_that_is_cut_short_is_a_bad_request(content, data):
    packed = standard_gzip.compress(content)
    with pytest.raises(InvalidRequest):
        collect(gzip.decompress(stream([packed[: data.draw(st.integers(0, len(packed) - 1))]])))


@pytest.mark.parametrize("size", [2**20 - 1, 2**20, 2**20 + 1, 20 * 2**20])
def test_a_gzip_bomb_unpacks_in_bounded_steps(size):
    sizes = list(map(len, collect(gzip.decompress(stream([standard_gzip.compress(bytes(size))])))))
    assert sum(sizes) == size
    assert max(sizes) <= 2**20


@given(st.lists(st.binary()))
def test_compressed_streams_are_gzip(chunks):
    packed = b"".join(collect(gzip.compress(stream(chunks))))
    assert standard_gzip.decompress(packed) == b"".join(chunks)
