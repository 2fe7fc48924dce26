"""Builds file trees from Debian's archive, which is the source of the built-in images."""

from collections.abc import Callable, Iterable
from pathlib import Path

from core.host import linux, programs

SUITE = "trixie"


def bootstrap(
    root: Path, variant: str, packages: Iterable[str], report: Callable[[str], None], *options: str
) -> None:
    # mmdebstrap mounts /dev and /proc in the tree. In a namespace of their own, those mounts
    # cannot outlive an interrupted build and be walked by its clean-up. The build of a container
    # image may not make one, and there mmdebstrap mounts nothing either.
    own_mounts = ("unshare", "--mount") if linux.may_mount() else ()
    programs.run_verbose(
        *(*own_mounts, "mmdebstrap", "--verbose", "--mode=root", "--format=directory"),
        *(f"--variant={variant}", f"--include={','.join(packages)}", *options, SUITE),
        root,
        report=report,
    )
