"""The desktop, and the programs on it."""

import e2b_desktop
import pytest

from tests.harness.guests import only
from tests.harness.servers import eventually
from tests.harness.suite import assert_passes

pytestmark = pytest.mark.timeout(1800)

TITLES = "xdotool search --onlyvisible --name . getwindowname %@ || true"


@pytest.fixture
def desktop(server_with):
    options = server_with("desktop").options
    with e2b_desktop.Sandbox.create(timeout=900, **options) as sandbox:
        yield sandbox


def wait_for_window(desktop, title):
    eventually(lambda: title in desktop.commands.run(TITLES).stdout, 120)


def test_the_conformance_cases(server_with):
    assert_passes(server_with("desktop"), "test_desktop.py")


@pytest.mark.slow
@pytest.mark.parametrize("browser", ["google-chrome", "firefox"])
def test_a_browser_trusts_the_gateway(desktop, internet, browser):
    desktop.update_network(only("x.a.test"))  # Under an allow list, the gateway terminates TLS.
    internet.reset()
    desktop.launch(browser, "https://x.a.test/page")
    eventually(lambda: "GET /page" in [each.detail for each in internet.requests()], 120)


@pytest.mark.slow
def test_files_open_in_their_programs(desktop):
    desktop.files.write("note.txt", "hello")
    desktop.files.write("page.html", "<title>A page</title>")
    desktop.open("/home/user/note.txt")
    wait_for_window(desktop, "note.txt - Mousepad")
    desktop.open("/home/user/page.html")
    wait_for_window(desktop, "A page")
