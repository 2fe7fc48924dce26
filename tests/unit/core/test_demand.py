"""How large the warm pools want to be."""

from hypothesis import given
from hypothesis import strategies as st

from core.sandboxes.demand import MAX_SPECS, MEMORY_SECONDS, Demand, Spec, allot, share_out

BASE, OTHER = Spec("team", "base"), Spec("team", "other")


def test_a_wish_is_worth_its_largest_burst_until_that_is_forgotten():
    demand = Demand()
    for now in (0, 0.1, 0.2, 100, 200):
        demand.note(BASE, now)
    demand.note(OTHER, 201)
    assert list(demand.wanted(202).items()) == [(OTHER, 1), (BASE, 3)]
    assert demand.wanted(1 + MEMORY_SECONDS) == {OTHER: 1, BASE: 1}
    assert demand.wanted(202 + MEMORY_SECONDS) == {}


def test_only_the_latest_wishes_are_kept():
    demand, wishes = Demand(), [Spec("team", str(n)) for n in range(2 * MAX_SPECS)]
    for wish in wishes:
        demand.note(wish, 0)
    assert list(demand.wanted(0)) == wishes[: MAX_SPECS - 1 : -1]


@given(st.dictionaries(st.integers(), st.integers(0, 20)), st.integers(-5, 100))
def test_a_share_is_never_cut_for_a_larger_one(wanted, total):
    given = share_out(wanted, total)
    assert sum(given.values()) == max(0, min(total, sum(wanted.values())))
    for key, count in given.items():
        assert count == wanted[key] or max(given.values()) - 1 <= count < wanted[key]


def test_a_team_with_many_wishes_crowds_out_neither_another_nor_the_least():
    demand, modest = Demand(), Spec("modest", "theirs")
    for wish in (modest, *(Spec("greedy", str(n)) for n in range(2 * MAX_SPECS))):
        demand.note(wish, 0)
    wanted = {(wish.team_id, wish.template): count for wish, count in demand.wanted(0).items()}
    given = allot(wanted, "base", least=2, total=32)
    assert (given["base"], given["theirs"], sum(given.values())) == (2, 1, 32)


def test_the_least_counts_towards_a_wish_for_the_usual():
    sizes = [allot({("team", "base"): n}, "base", 2, 5)["base"] for n in (0, 1, 3, 9)]
    assert sizes == [2, 2, 3, 5]
