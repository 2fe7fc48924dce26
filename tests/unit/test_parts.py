"""`make test-all` runs every test exactly once."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import parts

ROOT = Path(__file__).parents[2]


def output_of(*command):
    return subprocess.check_output(command, cwd=ROOT, text=True)


def parts_run_by(target):
    commands = output_of("make", "--dry-run", "--no-print-directory", target)
    return " ".join(re.findall(r"scripts/run-tests ([\w -]+)", commands)).split()


def listed(*options):
    """Pairs of a part and a test."""
    printed = output_of(sys.executable, "-m", "pytest", "-q", "--list-parts", *options)
    return re.findall(r"^([\w-]+) tests/(.+)$", printed, re.MULTILINE)


@pytest.fixture(scope="module")
def everything():
    return listed()


def test_make_runs_each_part_once():
    assert parts_run_by("test") == [*parts.QUICK, *parts.QUICK_ON_FIRECRACKER]
    assert parts_run_by("test-all") == list(parts.ALL)


def test_each_test_is_in_one_part_and_no_part_is_empty(everything):
    assert len({test for _, test in everything}) == len(everything)
    assert {part for part, _ in everything} == parts.ALL.keys()


def test_a_part_selects_its_own_tests_and_no_others(everything):
    part = "quick-firecracker"
    assert sorted(listed("--part", part)) == sorted(each for each in everything if each[0] == part)


def test_every_prefix_still_brings_a_test_into_its_part(everything):
    unused = [
        prefix
        for name, prefixes in parts.ALL.items()
        for prefix in prefixes
        if not any(part == name and test.startswith(prefix) for part, test in everything)
    ]
    assert unused == []


def test_the_guide_for_contributors_describes_each_part():
    guide = (ROOT / "CONTRIBUTING.md").read_text()
    assert re.findall(r"^\| `test-([\w-]+)` \|", guide, re.MULTILINE) == list(parts.ALL)
