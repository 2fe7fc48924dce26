"""Hypothesis strategies that several tests share."""

import itertools

from hypothesis import strategies as st


def pieces(whole):
    """`whole`, cut up as a network might deliver it."""
    cuts = st.lists(st.integers(0, len(whole)), max_size=8).map(sorted)
    return cuts.map(lambda at: [whole[a:b] for a, b in itertools.pairwise([0, *at, len(whole)])])


def damaged(original):
    edits = st.lists(st.tuples(st.integers(0, len(original)), st.binary(max_size=3)), max_size=4)

    def apply(changes):
        data = original
        for at, new in changes:
            data = data[:at] + new + data[at + 1 :]
        return data

    return edits.map(apply)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3)
    ),
    max_leaves=6,
)
