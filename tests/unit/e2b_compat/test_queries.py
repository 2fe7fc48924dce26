"""What clients put in URLs and headers: signatures, filters, page tokens and ranges."""

import asyncio
import time
from urllib.parse import quote, urlencode

import pytest
from e2b.sandbox.signature import get_signature
from hypothesis import assume, given
from hypothesis import strategies as st
from starlette.datastructures import QueryParams

from core.model.errors import InvalidRequest, Unauthorized
from core.model.sandbox import new_id
from core.sandboxes.requests import Query
from e2b_compat.control import listing
from e2b_compat.envd import signatures
from e2b_compat.envd.files import parse_range

TOKENS = {"first": "a" * 64, "second": "b" * 64}
operations = st.sampled_from(["read", "write"])
users = st.sampled_from([None, "user", "root"])


def signer(query, operation, tokens, now):
    return asyncio.run(signatures.signer(query, operation, tokens.items(), now))[0]


def signed(path, operation, user, seconds=None):
    made = get_signature(path, operation, user, TOKENS["second"], seconds)
    query = {"path": path, "username": user, "signature_expiration": made["expiration"]}
    query = {name: str(value) for name, value in query.items() if value is not None}
    return {**query, "signature": made["signature"]}


@given(st.text(), operations, users, st.none() | st.integers(60, 10**9))
def test_the_sdks_signature_leads_to_its_sandbox(path, operation, user, seconds):
    query = signed(path, operation, user, seconds)
    assert signer(query, operation, TOKENS, time.time()) == "second"
    for other_operation, tokens in (
        ({"read": "write", "write": "read"}[operation], TOKENS),
        (operation, {"first": TOKENS["first"]}),
    ):
        with pytest.raises(Unauthorized):
            signer(query, other_operation, tokens, time.time())


@given(
    st.text(), st.sampled_from(["path", "username", "signature", "signature_expiration"]), st.text()
)
def test_no_part_of_a_signed_url_can_be_changed(path, name, value):
    query = signed(path, "read", "user", 60)
    assume(value != query[name])
    with pytest.raises((Unauthorized, InvalidRequest)):
        signer({**query, name: value}, "read", TOKENS, time.time())


def test_a_read_signature_cannot_be_split_anew_into_a_write():
    query = {**signed("a:write:x", "read", "user"), "path": "a", "username": "x:read:user"}
    with pytest.raises(Unauthorized):
        signer(query, "write", TOKENS, time.time())


def test_a_stale_signature_has_e2bs_wording():
    with pytest.raises(Unauthorized, match=r"^signature is already expired$"):
        signer(signed("a", "read", None, -1), "read", TOKENS, time.time())


@given(st.dictionaries(st.text(min_size=1), st.text(), max_size=4))
def test_a_metadata_filter_as_the_sdk_encodes_it(metadata):
    encoded = urlencode({quote(key): quote(value) for key, value in metadata.items()})
    assert listing.parse_query(QueryParams(urlencode({"metadata": encoded}))).metadata == metadata


@given(st.integers(0, 2**45))
def test_a_page_token_holds_its_position(started_at):
    position = started_at, new_id()
    assert listing.page_start(QueryParams(nextToken=listing.token_at(*position))) == position


names = ["metadata", "state", "order", "startedAfter", "template", "limit", "nextToken"]


@given(st.dictionaries(st.sampled_from(names), st.text(), max_size=2))
def test_any_query_is_understood_or_a_bad_request(params):
    try:
        query = listing.parse_query(QueryParams(params))
    except InvalidRequest:
        return
    assert isinstance(query, Query)
    assert 1 <= query.limit <= 100


@pytest.mark.parametrize(
    ("text", "milliseconds"),
    [
        ("1970-01-01T00:00:01.5Z", 1500),
        ("1970-01-01T01:00:01%2B01:00", 1000),
        ("1970-01-01T01:00:01+01:00", 1000),
        ("1970-01-01T00:00:01.0001Z", 1001),
    ],
)
def test_started_after_is_inclusive_and_no_more(text, milliseconds):
    assert listing.parse_query(QueryParams(f"startedAfter={text}")).started_since == milliseconds


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("bytes=2-4", "234"),
        ("bytes=7-", "789"),
        ("bytes=8-99", "89"),
        ("bytes=-2", "89"),
        ("bytes=-99", "0123456789"),
        ("bytes=-0", ""),
        ("bytes=10-", ""),
    ],
)
def test_ranges(header, expected):
    assert "0123456789"[parse_range(header)] == expected


@pytest.mark.parametrize("header", ["", "bytes=-", "bytes=4-2", "bytes=0-1,3-4", "lines=1-2"])
def test_other_ranges_mean_the_whole_file(header):
    assert parse_range(header) is None
