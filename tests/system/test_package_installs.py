"""Real installs from the real package hosts: the only sandboxes that run outside the seal.

The operator's ceiling holds this server to those hosts. They are read from pip and from the image.
"""

import os
import re
import shlex
import subprocess
import sys

import pytest

from core.builds.build_sandbox import SCRIPTS
from tests.harness import package_hosts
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
    hosts = {*package_hosts.PIP, *package_hosts.of_apt(), *package_hosts.of_npm()}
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


def test_pip_owns_python(run_with_package_hosts):
    """greenlet installs a header, and Debian's own Python has an older packaging and pip."""
    output = run_with_package_hosts("""set -e
        pip install --upgrade pip greenlet packaging >&2
        pip install --no-binary markupsafe markupsafe >&2
        python -c 'import greenlet, markupsafe._speedups, packaging, pip, site, sys, sysconfig
for module in greenlet, markupsafe, packaging, pip: print(module.__path__[0].rpartition("/")[0])
print(*site.getsitepackages(), sysconfig.get_path("purelib"), sys.prefix, sys.base_prefix)'
    """)
    assert output.split() == [*["/usr/local/lib/python3.13/site-packages"] * 6, *["/usr/local"] * 2]


def test_npm_and_apt(run_with_package_hosts):
    output = run_with_package_hosts("""set -e
        npm install --global yarn semver >&2
        command -v yarn && semver --increment 1.2.3
        (sudo apt-get update && sudo apt-get install --yes hello) >&2
        hello && ls /usr/share/man/man1/hello*
    """)
    assert output.strip().splitlines() == [
        *("/usr/local/bin/yarn", "1.2.4", "Hello, world!", "/usr/share/man/man1/hello.1.gz")
    ]


@pytest.mark.slow
def test_npm_compiles_an_addon_and_upgrades_itself(run_with_package_hosts):
    output = run_with_package_hosts("""set -e
        npm install --build-from-source bufferutil >&2
        node -p 'typeof require("./node_modules/bufferutil/build/Release/bufferutil.node").mask'
        npm install --global npm@10 >&2
        hash -r && npm --version
    """)
    assert output.startswith("function\n10.")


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
