"""The pages that need a server with public templates: the catalogue, and a desktop's screen."""

import pytest

from tests.harness.hosts import ThisMachine
from tests.harness.public_templates import with_small_catalogue
from tests.harness.servers import serving

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.parametrize("browser", ["CHROMIUM", "FIREFOX"]),
]


def test_the_catalogue(browsers, internet, browser):
    with (
        with_small_catalogue(ThisMachine()) as (host, flags),
        serving(host, "container", *flags) as server,
    ):
        browsers.check(server, "public/catalogue", browser)


def test_a_desktop(browsers, server_with, browser):
    browsers.check(server_with("desktop"), "public/desktop", browser)
