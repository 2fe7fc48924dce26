"""Debian's PostgreSQL, unpacked and not installed, because installing would start a service.

It comes from the same release of Debian as the guests' parts, with that release's libraries. So
every machine tests the same version, which is also the one that wrote the stored records.
"""

from core.host import debian, progress
from tests.harness import unsealed
from tests.harness.cache import CACHE

VERSION = 17
_BIN = f"usr/lib/postgresql/{VERSION}/bin"
# These programs start one another by path, so each is replaced by a script that names the loader.
_LAUNCHER = """#!/bin/sh
libraries="${0%/*}/../../../x86_64-linux-gnu"
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" --argv0 "$0" "$0.real" "$@"
"""


def obtain(outside):
    """The directory that has `initdb`, `postgres` and `pg_dump`."""
    unsealed.call(outside, _cached)
    return _cached()


def _cached():
    entry = CACHE.entry("postgresql", [debian.SUITE, str(VERSION), _LAUNCHER], _unpack)
    return entry.path / "root" / _BIN


def _unpack(directory):
    with progress.step("Fetching PostgreSQL") as report:
        debian.bootstrap(directory / "root", "extract", [f"postgresql-{VERSION}"], report)
    for program in list((directory / "root" / _BIN).iterdir()):
        program.rename(f"{program}.real")
        program.write_text(_LAUNCHER)
        program.chmod(0o755)
