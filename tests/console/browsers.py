"""Runs the files in `scenarios/`, which hold the steps and the checks, in a real browser."""

import contextlib
import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

from core.storage.data_dir import DataDir
from tests.clients import clients
from tests.harness.environments import run_as_client
from tests.harness.native import ok

SCENARIOS = Path(__file__).with_name("scenarios")
NAMES = sorted(path.stem for path in SCENARIOS.glob("*.mjs") if path.stem != "harness")
_PROGRAMS = {"CHROMIUM": "chromium", "FIREFOX": "firefox-esr"}
# Later releases send a command that no released Firefox has.
_FOR_FIREFOX = "playwright-for-firefox@npm:playwright-core@1.64"


class Browsers:
    def __init__(self, environments, home):
        self._environments, self.home = environments, home
        shutil.copytree(SCENARIOS, home, dirs_exist_ok=True)
        shutil.copy(clients.SCENARIOS / "chromium.mjs", home)
        modules = environments.node_modules(
            "npm-console", "playwright-core", _FOR_FIREFOX, "e2b", "@e2b/desktop", "axe-core"
        )
        (home / "node_modules").symlink_to(modules)

    def run(self, server, script, browser="CHROMIUM", **variables):
        variables[browser] = self._environments.program(_PROGRAMS[browser])
        variables["OPERATOR_KEY"] = _operator_key(server)
        if patience := os.getenv("TEST_PATIENCE_MS"):  # To see a failure sooner.
            variables["PATIENCE_MS"] = patience
        if pictures := os.getenv("TEST_SCREENSHOTS"):  # A directory, to see every page.
            variables["SCREENSHOTS"] = os.path.abspath(pictures)
        node = self._environments.node_bin / "node"
        return run_as_client(server, self.home, node, script, **variables)

    def check(self, server, name, browser="CHROMIUM", *, tls=False):
        """Runs a scenario for a new team. `server` may be a cluster."""
        team = f"{browser.lower()}-{'tls-' * tls}{Path(name).name}".replace("_", "-")
        headers = {"X-API-Key": _operator_key(server)}
        key = ok(server.api.post("/v1/keys", json={"team": team}, headers=headers))["key"]
        variables = {"TEAM": team, "E2B_API_KEY": key}
        if nodes := getattr(server, "nodes", None):
            variables["NODES"] = " ".join(node.name for node in nodes)
        if tls:
            urls = (variable for variable, value in server.env.items() if value == server.url)
            variables |= dict.fromkeys(urls, server.url.replace("http:", "https:"))
            variables["NODE_EXTRA_CA_CERTS"] = str(DataDir(Path(server.data_dir)).client_ca_bundle)
        with _switch(getattr(server, "replicas", [server])) as url:
            done = self.run(server, f"{name}.mjs", browser, SWITCH=url, **variables)
        assert done.returncode == 0, done.stdout + done.stderr


@functools.cache
def _operator_key(server):
    return server.space("keys", "operator")


@contextlib.contextmanager
def _switch(processes):
    """Lets a scenario POST /TERM, /KILL or /start. It is answered with what they logged since."""

    def start(process):
        if not process.pid:
            process.start()

    class Switch(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            logged = ""
            for process in processes:
                before = len(process.log())
                start(process) if self.path == "/start" else process.stop(self.path[1:])
                logged += process.log()[before:]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(logged.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Switch) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()
            for process in processes:
                start(process)
