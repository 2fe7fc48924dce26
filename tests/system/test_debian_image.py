"""A template from a real Debian image, which gains what it lacks through the real apt."""

import shlex
import sys

import pytest
from e2b import Template

from core.builds.layers import RETRY_FLAWED
from core.host import debian
from tests.harness import guests, package_hosts, registry
from tests.harness.hosts import ThisMachine
from tests.harness.servers import serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

IMAGE = f"{registry.LOCAL}/debian"
USUAL = ["sudo", "curl", "git", "jq", "socat", "ss", "pgrep", "systemctl"]
USUAL += ["ssh", "less", "patch", "killall"]
DEAD_SOURCE = registry.member("etc/apt/sources.list.d/dead.list", b"deb file:/gone ./\n")
BUILD = f"""
from e2b import Template

Template.build(
    Template().from_image({IMAGE!r}), "debian", on_build_logs=lambda entry: print(entry.message)
)
"""


@pytest.fixture
def image(outside, registry_program, internet, tmp_path):
    layer = tmp_path / "layer.tar"
    make = ["mmdebstrap", "--quiet", "--mode=root", "--variant=minbase", debian.SUITE, str(layer)]
    ThisMachine().sh(shlex.join([*outside, "unshare", "--mount", *make]))
    with registry.running(registry_program, internet):
        registry.push("debian", [layer.read_bytes(), registry.archive(DEAD_SOURCE)])
        layer.unlink()
        yield IMAGE


def test_debian_gains_user_sudo_and_the_usual_programs_once_apt_can_fetch_them(image, outside):
    """The registry is inside the seal and apt's hosts outside, so this takes two builds."""
    with serving(ThisMachine(), "container", "--egress-private-allow", "localhost") as server:
        entries = []
        template = Template().from_image(image)
        Template.build(template, "debian", on_build_logs=entries.append, **server.options)
        warnings = {f"No package manager could supply {name}, so it is missing." for name in USUAL}
        assert warnings <= {entry.message for entry in entries}

        server.edit_records(f"UPDATE build_layers SET created_at = created_at - {RETRY_FLAWED}000")
        with package_hosts.reached_by(server, outside, package_hosts.of_apt()) as run:
            log = run(shlex.join([sys.executable, "-c", BUILD]))
        assert f"CACHED FROM {image}" in log
        assert "No package manager" not in log

        by_name = guests.only("a.test")  # Otherwise TLS is spliced, and curl never meets our CA.
        with server.create(template="debian", network=by_name) as sandbox:

            def out(script):
                return sandbox.commands.run(script).stdout.split()

            assert out("id -un; pwd; sudo id -un") == ["user", "/home/user", "root"]
            assert out(f"command -v {' '.join(USUAL)}") == [f"/usr/bin/{name}" for name in USUAL]
            assert out("command -v python3 python || echo none") == ["none"]
            assert out("curl -fsS https://a.test/ > /dev/null; echo $?") == ["0"]
            assert out("cat /etc/machine-id /var/lib/dbus/machine-id || true") == []
            assert out("set -e; echo logging out; exit 0") == ["logging", "out"]
            frontend = "echo get debconf/frontend | sudo debconf-communicate"
            assert out(frontend) == ["0", "Noninteractive"]
