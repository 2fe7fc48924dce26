"""When a refusal is sent."""

import asyncio

import pytest
from starlette.requests import Request
from starlette.responses import Response

from core.web.exchange import Exchange


@pytest.mark.parametrize(
    ("headers", "more_to_come", "unread"),
    [
        ([], [True, True, False], 0),
        ([], [True], 0),  # This body never ends.
        ([(b"expect", b"100-continue")], [False], 1),
    ],
)
async def test_a_refusal_waits_for_a_body_that_is_on_its_way(headers, more_to_come, unread):
    left, left_at_each_send = list(more_to_come), []

    async def receive():
        if not left:
            await asyncio.Future()
        return {"type": "http.request", "body": b"x", "more_body": left.pop(0)}

    async def send(_):
        left_at_each_send.append(len(left))

    request = Request({"type": "http", "headers": headers}, receive)
    await Exchange(request, send).respond(Response(status_code=400))
    assert left_at_each_send == [unread, unread]
