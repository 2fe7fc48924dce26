"""Input that is decoded piece by piece is the same as input that is decoded whole."""

import asyncio
import base64
import itertools
import json

import pytest
from hypothesis import given, strategies

from core.model.errors import InvalidRequest
from e2b_compat.envd import large_input

# The escapes that the JSON encoders of PHP, .NET and Gson put into base64.
ESCAPES = {"/": r"\/", "+": r"\u002B", "=": r"\u003d"}


def decode(*pieces):
    async def chunks():
        for piece in pieces:
            yield piece

    async def collect():
        return b"".join([data async for data in large_input.decoded(chunks())])

    return asyncio.run(collect())


@given(
    strategies.binary() | strategies.lists(strategies.sampled_from(b"\xff\xfb\xef")).map(bytes),
    strategies.sets(strategies.sampled_from(list(ESCAPES))),
    strategies.sampled_from([None, 2]),
    strategies.lists(strategies.integers(1, 9), min_size=1),
)
def test_any_encoding_cut_anywhere(data, escaped, indent, sizes):
    message = {
        "process": {"tag": 'a "stdin": "'},
        "input": {"stdin": base64.b64encode(data).decode()},
    }
    text = json.dumps(message, indent=indent).translate({ord(c): ESCAPES[c] for c in escaped})

    head, rest = large_input.split(bytearray(text.encode()))
    cuts = itertools.accumulate(itertools.islice(itertools.cycle(sizes), len(rest)), initial=0)

    assert json.loads(head) == message | {"input": {"stdin": ""}}
    assert decode(*(rest[start:end] for start, end in itertools.pairwise(cuts))) == data


@pytest.mark.parametrize("rest", [b"AAAA", b'AAAA"}', b'AAA"}}', b'AA!A"}}', b'AAAA"},"more":1}'])
def test_a_bad_end_is_refused(rest):
    with pytest.raises(InvalidRequest):
        decode(rest)


def test_input_before_its_process_cannot_be_passed_on():
    assert large_input.split(bytearray(b'{"input":{"stdin":"AAAA"},"process":{"pid":1}}')) is None
