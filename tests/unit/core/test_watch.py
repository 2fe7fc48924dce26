"""When the gateway gives up on a guest's connection."""

import asyncio

import pytest

from core.attachments.egress.gateway import watch
from tests.harness.scripted import Script


@pytest.fixture(autouse=True)
def no_patience(monkeypatch):
    for name in ("IDLE_SECONDS", "HALF_CLOSED_SECONDS", "_QUICK_SECONDS"):
        monkeypatch.setattr(watch, name, 0)


async def is_ended(guest, *, has_asked):
    try:
        async with asyncio.timeout(None) as deadline, watch.Watch(guest, deadline) as watching:
            await watching.await_a_request()
            if has_asked:
                watching.note_a_request()
                watching.await_the_response()
            for _ in range(100):
                await asyncio.sleep(0)
    except TimeoutError:
        return True
    return False


async def test_an_idle_guest_is_given_up():
    assert await is_ended(Script(b"never read"), has_asked=False)


async def test_so_is_one_that_leaves_before_its_response():
    assert await is_ended(Script(), has_asked=True)


async def test_one_that_sends_its_next_request_early_loses_none_of_it():
    assert not await is_ended(guest := Script(b"GET"), has_asked=True)
    assert await guest.receive() == b"GET"
