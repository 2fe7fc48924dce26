"""Earlier releases, run from the repository's history."""

import base64
import contextlib
import copy
import shlex
import sys
import tempfile
from pathlib import Path

from core.host import programs
from core.host.cache import Entry
from tests.harness.cache import CACHE_DIR

RELEASES = ("21a1c6c",)  # Oldest first.

_PROJECT = Path(__file__).parents[2]
PACKAGES = ("core", "e2b_compat", "conformance")
_LATER_FLAGS = {"21a1c6c": {"--dedicated-disk"}}  # A host may give its servers these.
_PIECE = 100_000  # A script is one argument, and Linux limits that to 128 KiB.
_LIBRARIES = "import msgspec, os; print(os.path.dirname(msgspec.__path__[0]))"
_BUILD_BASE = """
import pathlib, sys
from core.host.cache import Cache
from core.templates.base import base_template
print(base_template(Cache(pathlib.Path(sys.argv[1]))).image.path)
"""


def archive(commit, *paths):
    """Returns those paths of the commit, as a .tar.gz."""
    # The tests run as root, who may not own the checkout.
    git = ("git", "-c", f"safe.directory={_PROJECT}", "-C", _PROJECT)
    return programs.run(*git, "archive", "--format=tar.gz", commit, *paths)


def base_of(commit):
    """The cache's entry for that commit's `base`. The first call needs Debian's archive."""
    with tempfile.TemporaryDirectory() as source:
        programs.run("tar", "-xzC", source, stdin=archive(commit, *PACKAGES))
        image = programs.run(sys.executable, "-c", _BUILD_BASE, CACHE_DIR, cwd=Path(source))
    return Entry(Path(image.decode().strip()).parent)


@contextlib.contextmanager
def released(host, commit):
    """The same host, whose `space` and `python` have that commit's source and today's libraries."""
    source = archive(commit, *PACKAGES)
    home, old = host.sh(f"mktemp -d {host.scratch}/space-test-XXXXXX"), copy.copy(host)
    old.space, old.python = f"{home}/space", f"{home}/venv/bin/python"
    old.serve_flags = _without(host.serve_flags, _LATER_FLAGS.get(commit, ()))
    script = f"#!{old.python}\nfrom e2b_compat.cli import main\nmain()\n"
    try:
        encoded = base64.b64encode(source).decode()
        for start in range(0, len(encoded), _PIECE):
            host.sh(f"echo {encoded[start : start + _PIECE]} >> {home}/source.base64")
        # PYTHONPATH would not do. The gateway ignores it, and would import today's source.
        host.sh(f"""
            cd {home} && chmod 755 . && mkdir source &&
            base64 -d source.base64 | tar -xzC source &&
            {host.python} -m venv --without-pip venv && cd venv/lib/python3*/site-packages &&
            echo {home}/source > space.pth && {host.python} -c '{_LIBRARIES}' >> space.pth &&
            printf %s {shlex.quote(script)} > {old.space} && chmod 755 {old.space}""")
        found = host.sh(f"{old.python} -Ic 'import core; print(core.__path__[0])'")
        assert found == f"{home}/source/core"
        yield old
    finally:
        host.sh(f"rm -r {home}")


def _without(flags, names):
    pairs = zip(flags[::2], flags[1::2], strict=True)
    return tuple(word for pair in pairs if pair[0] not in names for word in pair)
