"""Building the Dockerfile's image, with no registry."""

import os
import shutil

from core.host import debian, programs
from core.host.cache import Cache
from space import settings
from tests.harness import unsealed
from tests.lab import binaries
from tests.lab.images import PROJECT

IMAGE = "space"


def firecracker():
    """The directory that has it, or None where it cannot be downloaded."""
    return binaries.trusted(_cache())


def build(engine, outside, context=PROJECT, name=IMAGE):
    unsealed.call(outside, _base)
    variables = []
    archive = shutil.copy(_base(), engine.home)
    if found := firecracker():
        programs.run(
            "tar", "--append", "-f", archive, "--transform=s,^.,firecracker,", "-C", found, "."
        )
        variables = ["SPACE_FIRECRACKER_DIR=/firecracker"]
    engine.import_base(archive, "localhost/base", variables)
    os.unlink(archive)
    runtime = "firecracker" if found else "container"
    engine.build(context, name, BASE="localhost/base", RUNTIME=runtime)


def _cache():
    return Cache(settings.load({}, os.environ, None).cache_dir)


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

    return _cache().entry("image-base", [debian.SUITE], make).path / "base.tar"
