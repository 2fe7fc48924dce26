"""Building the Dockerfile's image, with no registry."""

import os
import shutil
import tarfile

from core.admin import xterm
from core.host import debian, programs
from core.machines.guest_kit import GuestKit
from core.templates.base import base_template
from core.templates.puller import puller_template
from tests.harness import releases, unsealed
from tests.harness.cache import CACHE, CACHE_DIR
from tests.lab import binaries
from tests.lab.images import PROJECT

IMAGE = "space"


def firecracker():
    """The directory that has it, or None where it cannot be downloaded."""
    return binaries.trusted(CACHE)


def cache_entries():
    """What `space setup` puts in the cache for the container runtime."""
    kit = GuestKit(CACHE)
    files = (base_template(CACHE).image, puller_template(CACHE).image, kit.tools_disk())
    return [kit.parts.path, xterm.obtain(CACHE).path, *(each.path.parent for each in files)]


def build(engine, outside, *, cached=False):
    """With `cached`, the build finds this machine's guest images, which saves it minutes."""
    unsealed.call(outside, _base)
    archive, variables = shutil.copy(_base(), engine.home), []
    # Any server that starts touches the cache's entries, which the program tar takes for a failure.
    with tarfile.open(archive, "a") as base:
        for entry in cache_entries() if cached else ():
            base.add(entry, f"var/cache/space/{entry.relative_to(CACHE_DIR)}")
        if found := firecracker():
            base.add(found, "firecracker")
            variables = ["SPACE_FIRECRACKER_DIR=/firecracker"]
    engine.import_base(archive, "localhost/base", variables)
    os.unlink(archive)
    runtime = "firecracker" if found else "container"
    engine.build(PROJECT, IMAGE, BASE="localhost/base", RUNTIME=runtime)


def build_released(engine, commit):
    """Lays that commit's source over the image, and returns the new image's name."""
    (context := engine.home / commit).mkdir()
    (context / "source.tar.gz").write_bytes(releases.archive(commit, *releases.PACKAGES))
    (context / "Dockerfile").write_text(f"""
        FROM localhost/{IMAGE}
        COPY source.tar.gz /
        RUN cd /opt/space/lib/python3*/site-packages \\
            && rm -r space {" ".join(releases.PACKAGES)} && tar -xzf /source.tar.gz \\
            && python3 -m compileall -q core e2b_compat \\
            && sed -i 's/from space_sandbox /from e2b_compat.cli /' /opt/space/bin/space
    """)
    engine.build(context, name := f"{IMAGE}:{commit}")
    return name


def _base():
    """Debian 13, trusting the CAs that this machine's owner has added."""

    def make(directory):
        debian.bootstrap(
            *(directory / "root", "minbase", ["ca-certificates"], lambda line: None),
            '--setup-hook=mkdir -p "$1/usr/local/share"',
            "--setup-hook=copy-in /usr/local/share/ca-certificates /usr/local/share",
        )
        programs.run("tar", "--create", "-f", directory / "base.tar", "-C", directory / "root", ".")
        shutil.rmtree(directory / "root")

    return CACHE.entry("image-base", [debian.SUITE], make).path / "base.tar"
