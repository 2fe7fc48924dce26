"""A real browser, beside the JavaScript SDK. The steps and the checks are in `scenarios/`."""

import shutil
import subprocess

import pytest

from tests.clients.clients import SCENARIOS
from tests.harness.environments import run_as_client

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture
def browse(environments, container, tmp_path):
    modules = environments.node_modules(
        "npm-browser", "e2b", "@e2b/desktop", "playwright-core", "vite"
    )
    shutil.copytree(SCENARIOS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "node_modules").symlink_to(modules)
    node, chromium = environments.node_bin / "node", environments.program("chromium")

    def browse(*script, server=container):
        done = run_as_client(server, tmp_path, node, *script, CHROMIUM=chromium)
        assert done.returncode == 0, done.stdout + done.stderr

    return browse


def test_an_edit_hot_reloads_from_a_vite_dev_server(browse, environments, tmp_path):
    vite, project = environments.node_modules("npm-vite", "vite"), tmp_path / "project.tar"
    subprocess.run(["tar", "-cf", project, "-C", vite.parent, vite.name], check=True)
    browse("vite.mjs", project, "screenshot.png")


def test_the_sdk_runs_in_a_page(browse):
    browse("in_page.mjs")


def test_a_desktops_stream_is_shown_and_takes_keys(browse, server_with):
    browse("desktop.mjs", server=server_with("desktop"))
