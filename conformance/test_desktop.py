"""The desktop: its screen, mouse, keyboard, windows and stream, through the e2b-desktop SDK."""

import struct

import e2b_desktop
import pytest
from e2b import CommandExitException

from conformance import public, wire
from conformance.waiting import PATIENCE, until

pytestmark = public.MARKS

SIZE = (800, 600)


@pytest.fixture(scope="module")
def desktop(ours):
    options = {"timeout": 3600, "metadata": ours.label, "request_timeout": PATIENCE}
    return public.when_built(e2b_desktop.Sandbox.create, "desktop", resolution=SIZE, **options)


def windows(desktop, program):
    """Titles by id. xdotool fails if it finds none, and also if any window closes as it looks."""
    try:
        found = desktop.get_application_windows(program)
        return {window: desktop.get_window_title(window) for window in found}
    except CommandExitException:
        return {}


def test_a_screenshot_has_the_size_that_was_asked_for(desktop):
    picture = desktop.screenshot()
    assert picture.startswith(b"\x89PNG")
    assert struct.unpack(">II", picture[16:24]) == desktop.get_screen_size() == SIZE


def test_the_mouse_moves(desktop):
    desktop.move_mouse(123, 456)
    assert desktop.get_cursor_position() == (123, 456)


async def test_keys_reach_the_window_that_has_the_focus(desktop):
    desktop.launch("xfce4-terminal")
    (window,) = await until(lambda: windows(desktop, "xfce4-terminal"), "the terminal's window")
    await until(lambda: desktop.get_current_window_id() == window, "it to get the focus")
    desktop.write("echo $((6 * 7)) > /tmp/draft; mv /tmp/draft /tmp/typed; exit")
    desktop.press("enter")
    await until(lambda: desktop.files.exists("/tmp/typed"), "the typed command to run")
    assert desktop.files.read("/tmp/typed") == "42\n"


async def test_a_browser_opens_a_page(desktop):
    desktop.files.write("/tmp/page.html", "<script>document.title = 'Sum ' + 6 * 7</script>")
    desktop.launch("google-chrome", "file:///tmp/page.html")
    await until(lambda: "Sum 42" in str(windows(desktop, "chrom")), "the page's title")
    desktop.commands.run("pkill chrom")


def test_the_stream_serves_its_viewer_and_asks_for_a_password(desktop):
    desktop.stream.start(require_auth=True)
    try:
        assert desktop.stream.get_url().startswith(f"https://{desktop.get_host(6080)}/vnc.html")
        with wire.port_client(desktop, 6080) as client:
            assert "noVNC" in client.get("/vnc.html").raise_for_status().text
        greet = "exec 3<> /dev/tcp/127.0.0.1/5900; head -c12 <&3 >&3; head -c2 <&3 | od -An -tu1"
        assert desktop.commands.run(greet).stdout.split() == ["1", "2"]  # One way in: a password.
    finally:
        desktop.stream.stop()
