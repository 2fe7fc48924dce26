"""The parts of the agent that need no sandbox around them."""

import ast
import itertools
import json
import socket
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.guest import agent
from core.guest.agent import calls, identity, wire
from core.guest.agent.accounts import resolve_path
from core.guest.agent.channel import Channel
from core.guest.agent.wire import Kind
from core.guest.frames import FrameReader
from tests.harness.strategies import pieces

frames = st.lists(st.tuples(st.sampled_from(Kind), st.binary(max_size=50)))
paths = st.lists(st.sampled_from(["/", "/", ".", "..", "a", "b c", "é", "~"])).map("".join)


def test_it_imports_the_standard_library_only():
    imported = set()
    for source in Path(agent.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add("." * node.level + (node.module or ""))
    assert "os" in imported
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names


def with_data_joined(frames):
    runs = itertools.groupby(frames, lambda frame: frame[0] is Kind.DATA)
    return [b"".join(each for _, each in run) if is_data else list(run) for is_data, run in runs]


@given(frames, st.data())
def test_frames_survive_any_chunking(sent, data):
    reader, received = FrameReader(), []
    for piece in data.draw(pieces(b"".join(wire.frame(*frame) for frame in sent))):
        reader.feed(piece)
        received.extend(iter(reader.next, None))
    assert with_data_joined(received) == with_data_joined(sent)
    assert len(reader) == 0


def test_an_oversized_frame_is_refused_on_its_header_alone():
    reader = FrameReader()
    reader.feed(bytes([Kind.DATA]) + (wire.MAX_PAYLOAD + 1).to_bytes(4))
    with pytest.raises(ValueError, match="over the limit"):
        reader.next()


@given(frames)
def test_it_answers_after_any_frames_from_the_host(garbage):
    ours, theirs = socket.socketpair()
    server = threading.Thread(target=calls.serve, args=(Channel(theirs), {"hello": identity.hello}))
    server.start()
    with ours:
        for frame in [*garbage, (Kind.CALL, json.dumps({"op": "hello"}).encode())]:
            ours.sendall(wire.frame(*frame))
        channel = Channel(ours)
        bad_calls = sum(kind is Kind.CALL for kind, _ in garbage)
        assert [channel.receive()[0] for _ in range(bad_calls)] == [Kind.FAIL] * bad_calls
        assert channel.receive() == (Kind.DONE, b"2")
    server.join()


@given(paths.filter(lambda path: not path.startswith("~")))
def test_paths_resolve_as_a_walk_from_home_would(path):
    expected = [] if path.startswith("/") else ["home", "user"]
    for part in path.split("/"):
        if part == "..":
            del expected[-1:]
        elif part not in ("", "."):
            expected.append(part)
    assert resolve_path(path, "/home/user") == "/" + "/".join(expected)


@given(paths)
def test_a_tilde_is_the_home_directory(rest):
    assert resolve_path(f"~/{rest}", "/root") == resolve_path(f"/root/{rest}", "/elsewhere")


@pytest.mark.parametrize("path", ["~other", "~other/file", "a\0b"])
def test_paths_that_cannot_be_resolved(path):
    with pytest.raises(wire.Refusal) as refusal:
        resolve_path(path, "/home/user")
    assert refusal.value.fault is wire.Fault.INVALID
