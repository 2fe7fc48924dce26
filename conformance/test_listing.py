"""Listing sandboxes. Every query is scoped by a label, since the server may have other users."""

from datetime import timedelta

import pytest
from e2b import AsyncSandbox, Sandbox, SandboxQuery, SandboxState

from conformance.awaitable import pages_of, settled
from conformance.waiting import PATIENCE

AWKWARD = {"a b": "c&d%", "k=&+": "1+1=2, 100%25", "clé/€": "雪?#"}


@pytest.fixture(scope="module")
def trio(ours):
    """The ids of three sandboxes, oldest first."""
    extras = [{"team": "red", **AWKWARD}, {"team": "red", "a b": "c"}, {"team": "blue"}]
    return [ours.create(metadata=ours.label | extra).sandbox_id for extra in extras]


@pytest.fixture
def find(module_label):
    def find(metadata=None, order=None, **filters):
        query = SandboxQuery(metadata=module_label | (metadata or {}), **filters)
        return ids(Sandbox.list(query, order=order).next_items())

    return find


def ids(infos):
    return [info.sandbox_id for info in infos]


def test_newest_first_unless_asked_otherwise(trio, find):
    assert find() == trio[::-1]
    assert find(order="desc") == trio[::-1]
    assert find(order="asc") == trio


def test_every_metadata_pair_must_match_exactly(trio, find):
    assert find({"team": "red"}) == [trio[1], trio[0]]
    assert find({"team": "red", "a b": "c"}) == [trio[1]]
    assert find({"team": "blue", "a b": "c"}) == []
    assert find({"team": "re"}) == []
    assert find({"absent": "red"}) == []


@pytest.mark.parametrize("key", AWKWARD)
def test_awkward_characters_in_a_filter(trio, find, key):
    assert find({key: AWKWARD[key]}) == [trio[0]]


def test_filter_by_state(trio, find):
    assert find(state=[SandboxState.RUNNING]) == trio[::-1]
    assert find(state=[SandboxState.PAUSED]) == []
    assert find(state=[SandboxState.RUNNING, SandboxState.PAUSED]) == trio[::-1]


def test_filter_by_template_name_or_id(trio, find, module_label):
    assert find(template="base") == trio[::-1]
    assert find(template=Sandbox.get_info(trio[0]).template_id) == trio[::-1]
    assert find(template=f"missing-{module_label['conformance']}") == []


def test_started_after_is_inclusive(trio, find):
    middle = Sandbox.get_info(trio[1]).started_at
    assert find(started_after=middle) == [trio[2], trio[1]]
    assert find(started_after=middle + timedelta(milliseconds=1)) == [trio[2]]
    assert find(started_after=middle + timedelta(days=1)) == []


def test_a_listed_sandbox_agrees_with_get_info(trio, module_label):
    [listed] = Sandbox.list(SandboxQuery(metadata=module_label | AWKWARD)).next_items()
    detail = Sandbox.get_info(trio[0])
    assert listed.metadata == module_label | AWKWARD | {"team": "red"}
    for field in ("template_id", "name", "started_at", "end_at", "state", "cpu_count", "memory_mb"):
        assert getattr(listed, field) == getattr(detail, field), field


@pytest.mark.essential
def test_paging(trio, module_label):
    pages = Sandbox.list(SandboxQuery(metadata=module_label), limit=2)
    assert ids(pages.next_items()) == [trio[2], trio[1]]
    assert pages.has_next
    assert ids(pages.next_items()) == [trio[0]]
    assert not pages.has_next


async def test_paging_oldest_first_ends_on_a_full_page(trio, module_label):
    pages = AsyncSandbox.list(SandboxQuery(metadata=module_label), limit=1, order="asc")
    for sandbox_id in trio:
        assert pages.has_next
        assert ids(await pages.next_items()) == [sandbox_id]
    assert not pages.has_next


async def test_a_token_carries_a_listing_over_to_a_new_paginator(sdk, trio, module_label):
    query = SandboxQuery(metadata=module_label)
    first = await settled(sdk.list(query, limit=1))
    assert ids(await settled(first.next_items())) == [trio[2]]
    [rest] = await pages_of(sdk.list(query, next_token=first.next_token))
    assert ids(rest) == [trio[1], trio[0]]


def test_killing_what_was_listed_does_not_disturb_the_next_page(label):
    older, newer = (Sandbox.create(metadata=label) for _ in range(2))
    query = SandboxQuery(metadata=label)
    pages = Sandbox.list(query, limit=1)
    assert ids(pages.next_items()) == [newer.sandbox_id]
    newer.kill()
    assert ids(pages.next_items()) == [older.sandbox_id]
    assert ids(Sandbox.list(query).next_items()) == [older.sandbox_id]


def test_a_page_says_how_many_are_running_in_all(api, label, create):
    for _ in range(3):
        sandbox = create()
    sandbox.pause(request_timeout=PATIENCE)
    query = {"metadata": "&".join(f"{key}={value}" for key, value in label.items()), "limit": 1}
    assert api.get("/v2/sandboxes", params=query).headers["X-Total-Running"] == "2"
    paused = api.get("/v2/sandboxes", params=query | {"state": "paused"})
    assert "X-Total-Running" not in paused.raise_for_status().headers
