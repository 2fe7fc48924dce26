"""Builds file trees from Debian's archive, which is the source of the built-in images."""

from collections.abc import Callable, Iterable
from pathlib import Path

from core.host import programs

SUITE = "trixie"


def bootstrap(
    root: Path, variant: str, packages: Iterable[str], report: Callable[[str], None], *options: str
) -> None:
    # mmdebstrap mounts /dev and /proc in the tree. In a namespace of their own, those mounts
    # cannot outlive an interrupted build and be walked by its clean-up.
    programs.run_verbose(
        *("unshare", "--mount", "mmdebstrap", "--verbose", "--mode=root", "--format=directory"),
        *(f"--variant={variant}", f"--include={','.join(packages)}", *options, SUITE),
        root,
        report=report,
    )
