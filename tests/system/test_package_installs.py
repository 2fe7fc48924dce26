"""Real installs from the real package hosts: the only sandboxes that run outside the seal.

The operator's ceiling holds this server to those hosts. They are read from pip and from the image.
"""

import os
import re
import shlex
import subprocess
import sys

import pytest
from pip._internal.models.index import PyPI

from core.builds.build_sandbox import SCRIPTS
from core.host import programs
from core.templates.base import base_template
from tests.harness.cache import CACHE
from tests.harness.hosts import ThisMachine

CLIENT = """
import sys
from e2b import Sandbox

network = {"allow_out": sys.argv[2:], "deny_out": ["0.0.0.0/0"]}
with Sandbox.create(timeout=900, memory_mb=2048, network=network) as sandbox:
    print(sandbox.commands.run(sys.argv[1], timeout=900).stdout)
"""


@pytest.fixture(scope="module")
def run_with_package_hosts(outside):
    image = base_template(CACHE).image.path
    sources = programs.run("debugfs", "-R", "cat /etc/apt/sources.list", image).decode()
    hosts = {PyPI.netloc, PyPI.file_storage_domain, *re.findall(r"://([^/]+)", sources)}
    directory = ThisMachine().sh("mktemp -d /var/tmp/space-test-XXXXXX")
    space, data = [*outside, ThisMachine.space], ["--data-dir", directory]
    limits = [f"--egress-{flag}={','.join(hosts)}" for flag in ("ceiling", "private-allow")]
    serve = [*space, "serve", "--runtime=container", "--listen=127.0.0.1:0", *data, *limits]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            env = dict(os.environ)
            while "E2B_API_KEY" not in env:
                line = server.stdout.readline()
                assert line, "the server ended"
                env.update(re.findall(r"^export (\w+)=(.*)", line))
            client = [*outside, sys.executable, "-c", CLIENT]
            yield lambda script: subprocess.check_output(
                [*client, script, *hosts], env=env, text=True
            )
        finally:
            server.terminate()
    subprocess.run([*space, "destroy", "--yes", *data], check=True)


def test_pip_and_apt(run_with_package_hosts):
    output = run_with_package_hosts("""set -e
        pip install six && python -c 'import six; print("imported", six.__name__)'
        sudo apt-get update && sudo apt-get install --yes hello && hello
    """)
    assert "imported six" in output
    assert "Hello, world!" in output


@pytest.mark.slow
def test_an_image_gains_the_programs_that_it_lacks(run_with_package_hosts):
    provision = shlex.quote(SCRIPTS["provision"])
    output = run_with_package_hosts(f"""set -e
        sudo dpkg --force-depends --remove jq socat iproute2 >&2
        sudo /run/space/bin/busybox sh -c {provision} | grep -E '^(Installing|warning):'
        command -v jq socat ss
    """)
    assert output.split() == [
        *("Installing:", "jq", "socat", "iproute2", "/usr/bin/jq", "/usr/bin/socat", "/usr/bin/ss")
    ]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_chromium_trusts_the_gateway(run_with_package_hosts):
    browse = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking"
    output = run_with_package_hosts(f"""set -e
        (sudo apt-get update && sudo apt-get install --yes --no-install-recommends chromium) >&2
        {browse} --dump-dom {shlex.quote(PyPI.simple_url)}/six/
    """)
    assert "six-1.16.0" in output
