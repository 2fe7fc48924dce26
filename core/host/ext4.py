"""Creates and grows ext4 images. Never use these functions on a disk that a guest has written."""

import os
import re
from pathlib import Path

from core.host import programs

MIB = 2**20
_BLOCK = 4096


def create(image: Path, content: Path, *, free_mb: int = 0, journal: bool = True) -> None:
    """Makes a sparse image of the tree `content`, with at least `free_mb` to spare."""
    used_mb = int(programs.run("du", "-sm", content).split()[0])
    entries = sum(len(names) + len(others) for _, names, others in os.walk(content))
    size_mb = _with_overhead(used_mb + free_mb) + 48
    with image.open("wb") as file:
        file.truncate(size_mb * MIB)
    programs.run(
        *("mke2fs", "-q", "-F", "-t", "ext4", "-b", str(_BLOCK), "-I", "256", "-m", "0"),
        *("-N", str(max(size_mb * 64, entries * 2)), "-E", "lazy_journal_init=1"),
        # Without ea_inode, all of a file's extended attributes must fit in one block.
        *("-O", "ea_inode" if journal else "ea_inode,^has_journal"),
        *(("-J", "size=32") if journal else ()),
        *("-d", content, image),
    )


def grow(image: Path, free_mb: int) -> None:
    """Enlarges an image until at least `free_mb` of it is free."""
    header = programs.run("dumpe2fs", "-h", image).decode()
    (free_blocks,) = re.findall(r"^Free blocks: +(\d+)$", header, re.MULTILINE)
    missing_mb = free_mb - int(free_blocks) * _BLOCK // MIB
    if missing_mb > 0:
        os.truncate(image, image.stat().st_size + (_with_overhead(missing_mb) + 16) * MIB)
        programs.run("resize2fs", "-f", image)


def _with_overhead(size_mb: int) -> int:
    """Adds space for inode tables and bitmaps, which take about a thirtieth of an image."""
    return size_mb + size_mb // 24
