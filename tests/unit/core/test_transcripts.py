import asyncio
import contextlib
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.guest.model import Ended, Output, Started
from core.model.errors import NotFound
from core.sandboxes import transcripts
from core.sandboxes.transcripts import Gap, Transcript, Transcripts

END = Ended(0, False)


def recording(chunks, **options):
    async def source():
        for chunk in chunks:
            yield Output("stdout", chunk)
        yield END

    (transcript := Transcript(1, **options)).record(Started(1), source())
    return transcript


def pieces(data, cuts):
    async def read():
        edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
        transcript = recording(data[a:b] for a, b in itertools.pairwise(edges))
        return [event.data async for _, event in transcript.read(0) if isinstance(event, Output)]

    return asyncio.run(read())


@given(st.binary(), st.lists(st.integers(0)))
def test_no_byte_is_lost_wherever_the_output_is_cut(data, cuts):
    assert b"".join(pieces(data, cuts)) == data


@given(st.text(), st.lists(st.integers(0)))
def test_no_character_is_split(text, cuts):
    assert "".join(piece.decode() for piece in pieces(text.encode(), cuts)) == text


async def test_bytes_that_only_look_like_the_start_of_a_character_are_not_held_for_ever():
    answered = asyncio.Event()

    async def source():
        yield Output("stdout", b"?\xe2")
        await answered.wait()
        yield END

    (transcript := Transcript(1)).record(Started(1), source())
    seen = b""
    async for _, event in transcript.read(1):
        if (seen := seen + getattr(event, "data", b"")) == b"?\xe2":
            answered.set()
    assert event == END


async def test_only_a_command_that_starts_displaces_one_that_has_ended():
    async def source(*events):
        if not events:
            raise NotFound
        for event in events:
            yield event

    kept, tags = Transcripts(lambda _: True), list(map(str, range(transcripts.MAX_PER_SANDBOX)))
    for tag in tags:
        transcript = await kept.start("box", tag, source(Started(1), END), lossless=False)
        assert [event async for _, event in transcript.read(0)] == [Started(1), END]
    with pytest.raises(NotFound):
        await kept.rejoin("box", "misspelt", source(), lossless=False)
    assert all(kept.get("box", tag) for tag in tags)
    await kept.start("box", "new", source(Started(1), END), lossless=False)
    assert [tag for tag in tags if not kept.get("box", tag)] == ["0"]


async def test_with_no_reader_only_the_latest_is_kept(monkeypatch):
    monkeypatch.setattr(transcripts, "READER_TIMEOUT", 0)
    transcript = recording([b"x" * 30_000] * 100)
    while transcript.ended_at is None:  # noqa: ASYNC110
        await asyncio.sleep(0)
    (number, gap), *rest = [entry async for entry in transcript.read(0)]
    assert (gap, rest[-1]) == (Gap(number), (102, END))
    assert 0.9 < 30_000 * (len(rest) - 1) / transcripts.BUFFER_BYTES <= 1


async def test_a_quick_command_does_not_outrun_its_first_reader():
    transcript = recording([b"x" * 30_000] * 100)
    await asyncio.sleep(0.01)
    assert [number async for number, _ in transcript.read(0)] == list(range(1, 103))


async def test_a_lossless_command_waits_for_its_reader_and_goes_on_once_that_leaves(monkeypatch):
    monkeypatch.setattr(transcripts, "READER_TIMEOUT", 0)
    transcript = recording([b"x" * 30_000] * 100, lossless=True)
    async with contextlib.aclosing(transcript.read(0)) as entries:
        await anext(entries)
        await asyncio.sleep(0.05)
        assert transcript.ended_at is None
        assert (await anext(entries))[0] == 2
    assert [entry async for entry in transcript.read(101)][-1] == (102, END)
