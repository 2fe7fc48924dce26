"""Input that is decoded piece by piece is the same as input that is decoded whole."""

import asyncio
import base64
import itertools
import json

import pytest
from hypothesis import given, strategies

from core.model.errors import InvalidRequest, TooLarge
from e2b_compat.envd import codecs, large_input, schema
from e2b_compat.envd.process import Input, Selector, SendInput

PATH = "/process.Process/SendInput"
JSON, BINARY = codecs.Json(), codecs.Binary(PATH)
# The escapes that the JSON encoders of PHP, .NET and Gson put into base64.
ESCAPES = {"/": r"\/", "+": r"\u002B", "=": r"\u003d"}
OPENING = b'{"process":{"pid":1},"input":{"stdin":"'

sizes = strategies.lists(strategies.integers(1, 9), min_size=1)


def decode(codec, start, rest=b"", sizes=(9,)):
    """Returns the message without its input, and the input."""

    async def chunks():
        cuts = itertools.accumulate(itertools.islice(itertools.cycle(sizes), len(rest)), initial=0)
        for first, end in itertools.pairwise(cuts):
            yield rest[first:end]

    async def collect():
        emptied, data = large_input.split(codec, start, chunks())
        return codec.decode(emptied, SendInput), b"".join([each async for each in data])

    return asyncio.run(collect())


def in_binary(**fields):
    return schema.METHODS[PATH][0](**fields).SerializeToString()


@given(
    strategies.binary() | strategies.lists(strategies.sampled_from(b"\xff\xfb\xef")).map(bytes),
    strategies.sets(strategies.sampled_from(list(ESCAPES))),
    strategies.sampled_from([None, 2]),
    sizes,
)
def test_any_json_cut_anywhere(data, escaped, indent, sizes):
    tag = 'a "stdin": "'
    message = {"process": {"tag": tag}, "input": {"stdin": base64.b64encode(data).decode()}}
    text = json.dumps(message, indent=indent).translate({ord(c): ESCAPES[c] for c in escaped})
    cut = text.rindex('"stdin": "') + len('"stdin": "')
    found = decode(JSON, text[:cut].encode(), text[cut:].encode(), sizes)
    assert found == (SendInput(Selector(tag=tag), Input(stdin=b"")), data)


@given(strategies.binary(), strategies.integers(1, 300), strategies.text(max_size=200), sizes)
def test_any_binary_cut_anywhere(piece, times, tag, sizes):
    message = in_binary(process={"tag": tag}, input={"pty": (data := piece * times)})
    found = decode(BINARY, message[: len(message) - len(data)], data, sizes)
    assert found == (SendInput(Selector(tag=tag), Input(pty=b"")), data)


@pytest.mark.parametrize("rest", [b"AAAA", b'AAAA"}', b'AAA"}}', b'AA!A"}}', b'AAAA"},"more":1}'])
def test_a_bad_end_is_refused(rest):
    with pytest.raises(InvalidRequest):
        decode(JSON, OPENING, rest)


def test_binary_input_must_be_as_long_as_announced():
    message = in_binary(process={"pid": 1}, input={"stdin": b"four"})
    for wrong in (message[:-1], message + b"\x18\x01"):
        with pytest.raises(InvalidRequest, match="must end with its input"):
            decode(BINARY, wrong)


def test_input_before_its_process_cannot_be_passed_on():
    with pytest.raises(TooLarge):
        decode(JSON, b'{"input":{"stdin":"AAAA"},"process":{"pid":1}}')
    with pytest.raises(TooLarge):
        decode(BINARY, in_binary(input={"stdin": b"x"}) + in_binary(process={"pid": 1}))
