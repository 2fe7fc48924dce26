"""The figures in the README and the docs are those that the benchmarks recorded."""

from benchmarks import figures
from benchmarks.comparison import Result, Target


def test_no_table_was_edited_by_hand_or_left_behind():
    stale = [page.name for page, text in figures.pages().items() if page.read_text() != text]
    assert stale == [], "run: python -m benchmarks.figures"


def test_a_target_is_for_the_ratio_if_there_is_a_baseline():
    assert not Result("", "ms", 1, 30, 20, Target(most=1.5)).is_missed
    assert Result("", "ms", 1, 30, None, Target(most=1.5)).is_missed
    assert Result("", "MiB/s", 1, 30, 40, Target(least=0.8)).is_missed
    assert Result("", "", 1, 1, None, Target(most=0)).is_missed
