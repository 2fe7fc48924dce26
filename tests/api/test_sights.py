"""A sandbox's open ports and its screen. The console's tests look at a real desktop."""

import struct

import pytest

from tests.harness import native
from tests.harness.native import ok, refusal

LISTEN = """python3 - <<'END' &> /dev/null &
import socket, time
kept = [socket.create_server(("", 8000)), socket.create_server(("127.0.0.1", 8001))]
kept.append(socket.create_connection(("127.0.0.1", 8000)))
kept.append(display := socket.socket(socket.AF_UNIX))
display.bind("\\0/tmp/.X11-unix/X7")
open("listening", "w").close()
time.sleep(600)
END
until [ -e listening ]; do sleep 0.05; done"""


def png_start(width, height):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)


def test_listeners_are_listed_but_not_the_agent_or_a_connection(box):
    assert ok(box("GET /listeners")) == {"ports": [], "displays": []}
    box.run(LISTEN)
    assert ok(box("GET /listeners")) == {
        "ports": [{"port": 8000, "loopback": False}, {"port": 8001, "loopback": True}],
        "displays": [7],
    }


def test_looking_wakes_nothing(api):
    with native.box(api, on_timeout="pause", wake_on_traffic=True) as box:
        ok(box("POST /pause"))
        for line in ("GET /listeners", "GET /screen"):
            assert refusal(box(line)) == (409, "wrong_state")
        assert ok(box("GET"))["state"] == "paused"


def test_a_sandbox_without_a_screen_says_what_it_lacks_and_logs_nothing(box):
    before = ok(box("GET /logs"))
    response = box("GET /screen")
    assert refusal(response) == (422, "guest_refused")
    assert "scrot" in response.json()["message"]
    assert ok(box("GET /logs")) == before


@pytest.mark.parametrize("forged", [b"<svg>" * 10, png_start(8193, 1), png_start(1, 1)[:-1]])
def test_a_guest_cannot_pass_off_something_else_as_its_screen(box, forged):
    ok(box("PUT /files/content", params={"path": "/tmp/forged"}, content=forged))
    box.run("cd /usr/bin; echo 'cat /tmp/forged' > scrot; chmod +x scrot", user="root")
    assert refusal(box("GET /screen")) == (422, "guest_refused")
    ok(box("PUT /files/content", params={"path": "/tmp/forged"}, content=png_start(8192, 1)))
    assert box("GET /screen").content == png_start(8192, 1)
