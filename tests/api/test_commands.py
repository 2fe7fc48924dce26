"""Commands, their streams, and files."""

import hashlib
import itertools
import random
import time

import pytest

from core.sandboxes import transcripts
from tests.harness import native
from tests.harness.hosts import ThisMachine
from tests.harness.native import ok, output, refusal
from tests.harness.servers import eventually, serving


def until(events, text):
    seen = []
    for event in events:
        seen.append(event)
        if text in output(seen) + output(seen, "terminal"):
            return seen
    raise AssertionError(seen)


def test_streams_status_and_options(box):
    script = 'echo "$A $USER $PWD"; printf "\\xff\\xe2\\x82" >&2; exit 3'
    with box.start(script, env={"A": "é"}, user="root", cwd="/tmp") as events:
        events = list(events)
    assert [event["number"] for event in events] == list(range(1, len(events) + 1))
    assert (output(events).decode(), output(events, "stderr")) == ("é root /tmp\n", b"\xff\xe2\x82")
    assert (events[-1]["status"], events[-1]["timed_out"]) == (3, False)
    assert box.run(["/bin/echo", "$HOME", "a b"]) == "$HOME a b\n"
    with box.start("sleep 999", timeout=0.2) as events:
        assert [(e["status"], e["timed_out"]) for e in events if "status" in e] == [(137, True)]
    for bad in ({"user": "nobody-here"}, {"cwd": "/nowhere"}, {"command": []}, {"command": "\0"}):
        assert refusal(box("POST /commands", json={"command": "true"} | bad)) == (
            400,
            "invalid_request",
        )


def test_a_reader_leaves_and_goes_on_where_it_was(box):
    with box.start("echo one; read; echo two; cat", stdin=True) as events:
        seen = until(events, b"one")
    command = seen[0]["id"]
    assert [each["id"] for each in ok(box("GET /commands"))["items"]] == [command]
    ok(box(f"POST /commands/{command}/input", content=b"\nthree\n"))
    ok(box(f"DELETE /commands/{command}/input"))

    with box.follow(command, after=seen[-1]["number"]) as events:
        rest = list(events)
    assert (output(rest), rest[-1]["status"]) == (b"two\nthree\n", 0)
    with box.follow(command) as events:
        assert list(events) == seen + rest
    for line in ("GET /commands/cmd_0/output", "POST /commands/cmd_0/input"):
        assert refusal(box(line)) == (404, "not_found")


def test_a_terminal(box):
    with box.start("exec bash -i", terminal={"columns": 91}) as events:
        path = f"/commands/{next(events)['id']}"
        ok(box(f"POST {path}/input", content=b"stty size\n"))
        until(events, b"24 91")
        ok(box(f"PUT {path}/size", json={"columns": 50, "rows": 10}))
        ok(box(f"POST {path}/input", content=b"stty size\n"))
        until(events, b"10 50")
        ok(box(f"POST {path}/signal", json={"signal": "SIGKILL"}))
        assert list(events)[-1]["status"] == 137


def test_a_stalled_reader_that_allows_gaps_is_told_what_it_missed_and_costs_little(container, box):
    before = container.memory_mb()
    with box.start("yes | head -c 200000000; touch done", lossless=False) as events:
        eventually(lambda: box("GET /files", params={"path": "done"}).is_success, seconds=120)
        assert container.memory_mb() - before < 50
        events = list(events)
    missed = [event for event in events if event["type"] == "missed"]
    assert missed
    assert len(events) - len(missed) + sum(e["count"] for e in missed) == events[-1]["number"]
    assert len(output(events)) < 50_000_000
    assert events[-1]["status"] == 0


def test_a_reader_that_stalls_gets_every_byte(box):
    digest = box.run("head -c 20000000 /dev/urandom | tee noise | sha256sum").split()[0]
    with box.start("cat noise") as events:
        time.sleep(transcripts.READER_TIMEOUT + 2)
        assert hashlib.sha256(output(events)).hexdigest() == digest


@pytest.mark.slow
def test_a_command_is_rejoined_after_a_pause_and_after_a_restart(internet):
    with serving(ThisMachine(), "container") as server, native.box(server.api) as box:
        with box.start("cat", stdin=True) as events:
            command, last = next(events)["id"], 1
            ok(box("POST /pause"))
            assert [event["error"]["code"] for event in events] == ["not_running"]
        ok(box("POST /wake"))
        for word in (b"woken", b"restarted"):
            with box.follow(command, after=last) as events:
                gap = next(events)
                assert (gap["type"], gap["count"], gap["number"] > last) == ("missed", None, True)
                ok(box(f"POST /commands/{command}/input", content=word))
                last = until(events, word)[-1]["number"]
            if word == b"woken":
                server.stop()
                server.start()


def test_a_command_that_is_gone_is_not_blamed_on_an_old_pause(box):
    with box.start("cat", stdin=True) as events:
        command = next(events)["id"]
        ok(box("POST /pause"))
    ok(box("POST /wake", json={"memory": False}))
    # Its buffer goes within a second of its machine, so the answer is a refusal or a last event.
    assert '"code":"not_found"' in box(f"GET /commands/{command}/output").text


def test_running_commands_have_a_limit_and_ended_ones_make_way(box):
    def start():
        with box.start(["/bin/cat"], stdin=True) as events:
            return next(events)["id"]

    first, *_ = (start() for _ in range(transcripts.MAX_PER_SANDBOX))
    refused = box("POST /commands", json={"command": "touch ran"})
    assert (refusal(refused), refused.json()["retry"]) == ((429, "limit_reached"), True)
    with box.follow(first) as events:
        ok(box(f"DELETE /commands/{first}/input"))
        assert list(itertools.islice(events, 2))[-1]["type"] == "exit"
    assert box.run("ls") == ""


def test_files(box):
    content, name = random.Random(1).randbytes(3_000_000), "a dir/<b> & é?#%.html"
    written = ok(box("PUT /files/content", params={"path": name}, content=content))
    assert (written["path"], written["size"]) == (f"/home/user/{name}", len(content))
    read = box("GET /files/content", params={"path": name})
    assert read.content == content
    assert read.headers["content-type"] == "application/octet-stream"
    assert read.headers["content-security-policy"] == "sandbox"

    ok(box("POST /directories", params={"path": "b/c"}))
    ok(box("POST /files/move", params={"path": name, "to": "b/c/moved"}))
    box.run("ln -s c/moved b/link; touch -d '1901-12-14' b/c")
    listed = ok(box("GET /directories", params={"path": "b", "depth": 2}))["items"]
    kinds = {each["name"]: each["type"] for each in listed}
    assert kinds == {"c": "directory", "moved": "file", "link": "symlink"}
    ok(box("DELETE /files", params={"path": "b"}))
    assert refusal(box("GET /files/content", params={"path": "b/link"})) == (404, "not_found")
    assert refusal(box("GET /files/content", params={"path": "/tmp"})) == (400, "invalid_request")


def test_input_that_is_repeated_at_its_offset_arrives_once(box):
    with box.start("cat", stdin=True) as events:
        path = f"/commands/{next(events)['id']}/input"
        for offset, content in (
            (0, b"one "),
            (0, b"one "),
            (0, b"one two "),
            (8, b"three"),
            (4, b"t"),
        ):
            ok(box(f"POST {path}", params={"offset": offset}, content=content))
        assert refusal(box(f"POST {path}", params={"offset": -1})) == (400, "invalid_request")
        ok(box(f"POST {path}", content=b"!"))
        ok(box(f"DELETE {path}"))
        assert output(events) == b"one two three!"
