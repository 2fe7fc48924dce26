"""Letting a sealed container server reach the package hosts, and nothing else, for a build.

The hosts' names are read from pip, rattler and the base image.
"""

import contextlib
import re
import shlex
import subprocess
from urllib.parse import urlsplit

import rattler
from pip._internal.models.index import PyPI

from core.host import programs
from core.templates.base import base_template
from tests.harness.cache import CACHE
from tests.harness.conda import CHANNEL

PIP = [PyPI.netloc, PyPI.file_storage_domain]
_OWN_RESOLVER = ("unshare", "--mount", "sh", "-c", 'umount /etc/resolv.conf && exec "$@"', "sh")


def of_npm():
    source = _from_base("/usr/share/nodejs/npm/lib/utils/config/definitions.js")
    return [urlsplit(re.search(r"'registry', \{\s*default: '(.+?)'", source)[1]).netloc]


def of_apt():
    return sorted(set(re.findall(r"://([^/]+)", _from_base("/etc/apt/sources.list"))))


def everything():
    return [*PIP, *of_npm(), *of_apt(), urlsplit(rattler.Channel(CHANNEL).base_url).netloc]


@contextlib.contextmanager
def reached_by(server, outside, hosts):
    """Serves its data directory outside the seal. Yields what runs a client's command there."""
    # The machine's network and resolver, but the tests' mounts: the data directory has one.
    nsenter, network, _ = outside
    ceiling = [f"--egress-{flag}={','.join(hosts)}" for flag in ("ceiling", "private-allow")]
    serve = server.command("serve", "--runtime=container", "--listen=127.0.0.1:0", *ceiling)
    command = [nsenter, network, *_OWN_RESOLVER, *shlex.split(serve)]
    server.stop()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "SPACE is ready" in process.stdout.readline(), "the server ended"
            exports = server.space("env") + "\n"
            yield lambda client: server.host.sh(f"{exports}{nsenter} {network} {client}")
        finally:
            process.terminate()
    server.start()


def _from_base(path):
    image = base_template(CACHE).image.path
    return programs.run("debugfs", "-R", f"cat {path}", image).decode()
