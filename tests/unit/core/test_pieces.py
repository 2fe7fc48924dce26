"""No piece of HTTP/2, and no header that is sent, takes the event loop long."""

import pytest
from h2.connection import H2Connection
from hyperframe.frame import DataFrame, HeadersFrame, PingFrame
from hypothesis import given
from hypothesis import strategies as st

from core.network import http2
from core.network.pieces import Flood, Pieces

HEADERS = HeadersFrame(1, b"\xbe" * 15).serialize()
FRAMES = [HEADERS, PingFrame().serialize(), DataFrame(1, bytes(100)).serialize()]
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


@given(st.lists(st.sampled_from(FRAMES), max_size=60), st.integers(1, 3000), st.booleans())
def test_every_byte_is_passed_on_with_one_set_of_headers_at_a_time(frames, size, from_client):
    sent, pieces = PREFACE * from_client + b"".join(frames), Pieces(from_client=from_client)
    taken = []
    for offset in range(0, len(sent), size):
        pieces.feed(sent[offset : offset + size])
        taken += iter(pieces.take_piece, b"")
    assert b"".join(taken) == sent
    assert all(each.count(HEADERS) <= 1 for each in taken)


def test_a_frame_that_is_too_large_is_not_waited_for():
    (pieces := Pieces(from_client=False)).feed(DataFrame(1, bytes(2**14 + 1)).serialize()[:9])
    with pytest.raises(Flood):
        pieces.take_piece()


def test_headers_are_sent_without_huffmans_code():
    http2.begin(connection := H2Connection(), 1)
    request = [(":method", "GET"), (":scheme", "https"), (":authority", "a"), (":path", "/")]
    connection.send_headers(1, [*request, ("x-long", "a" * 8192)])
    assert b"a" * 8192 in connection.data_to_send()
