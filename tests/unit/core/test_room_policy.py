"""The guard's verdicts, on a simulated store."""

from hypothesis import given
from hypothesis import strategies as st

from core.machines.room.policy import Reading, Share
from core.storage.room import RESERVE, Level, Verdict

MIB = 2**20


def level(room):
    return Level(spare=room + RESERVE, growth=0, promised=0)


class Writer:
    def __init__(self, speed, heeds_caps):
        self.speed, self.heeds_caps, self.written = speed, heeds_caps, 0
        self.share, self.verdict = Share(Reading(0, 0)), Verdict.FREE

    def take_a_turn(self, room):
        self.verdict = self.share.judge(level(room), Reading(self.written, self.written))
        goes_on = self.verdict is Verdict.FREE or (
            self.verdict is Verdict.CAPPED and not self.heeds_caps
        )
        self.written += self.speed * goes_on
        return self.speed * goes_on


def run(writers, room):
    while taken := sum([writer.take_a_turn(room) for writer in writers]):
        room -= taken
    return room


@given(
    st.lists(st.tuples(st.integers(MIB, 8 * MIB), st.booleans()), min_size=1, max_size=8),
    st.integers(0, 2000 * MIB),
)
def test_any_mix_of_writers_stops_well_short_of_a_full_store(writers, room):
    assert run([Writer(*each) for each in writers], room) > -RESERVE * 2 // 3


@given(st.booleans(), st.integers(2 * RESERVE, 6 * RESERVE))
def test_one_filler_leaves_room_for_an_idle_neighbour(heeds_caps, room):
    filler, neighbour = Writer(4 * MIB, heeds_caps), Writer(0, True)
    assert run([filler, neighbour], room) > room // 20
    assert filler.verdict is (Verdict.CAPPED if heeds_caps else Verdict.HELD)
    assert neighbour.verdict is Verdict.FREE


def test_a_dip_in_the_room_caps_only_those_that_took_much():
    """While a disk is flushed, some of its writes count twice."""
    for taken, verdict in ((2 * MIB, Verdict.FREE), (100 * MIB, Verdict.CAPPED)):
        assert Share(Reading(0, 0)).judge(level(-20 * MIB), Reading(taken, taken)) is verdict


def test_a_capped_sandbox_may_overwrite_for_as_long_as_that_takes_no_room():
    share = Share(Reading(0, 0))
    verdicts = {share.judge(level(-RESERVE // 5), Reading(0, gib << 30)) for gib in range(100)}
    assert verdicts == {Verdict.CAPPED}


def test_a_write_that_freezing_does_not_end_is_killed_before_the_store_is_full():
    share, spare, written = Share(Reading(0, 0)), RESERVE, 0
    while share.judge(Level(spare, 0, 0), Reading(written, written)) is not Verdict.UNSTOPPABLE:
        spare, written = spare - MIB, written + MIB
        assert spare > 0
