"""The table of states, and what a request's digest must stay."""

import pytest

from core.attachments.egress.policy import Policy
from core.model.errors import Conflict
from core.model.sandbox import Ingress, Lifecycle
from core.model.states import TRANSITIONS, State, Trigger
from core.sandboxes.records import Records
from core.sandboxes.requests import NewSandbox
from tests.harness.records import new_team, sandbox


async def test_a_record_makes_the_moves_of_the_table_and_no_other(database, keyring):
    records, team = Records(database, keyring), await new_team(database)
    for state in State:
        for trigger in Trigger:
            await records.add(made := sandbox(team, state=state))
            if state in TRANSITIONS[trigger]:
                await records.change(made, trigger)
            else:
                with pytest.raises(Conflict):
                    await records.change(made, trigger)
            assert (await records.get(made.id)).state is TRANSITIONS[trigger].get(state, state)


async def test_a_state_cannot_be_set_without_a_trigger(database, keyring):
    await (records := Records(database, keyring)).add(made := sandbox(await new_team(database)))
    with pytest.raises(TypeError):
        await records.change(made, state=State.PAUSED)


def test_deletion_is_always_possible_and_final():
    assert set(TRANSITIONS[Trigger.DELETE]) == set(State) - {State.DELETED}
    assert not any(State.DELETED in moves for moves in TRANSITIONS.values())


@pytest.mark.parametrize(
    ("policy", "ingress", "digest"),
    [
        (None, None, "4340824d6f53db2b"),
        (Policy(False, ("a.test",)), Ingress(public=False), "8ccdcbb4a736d010"),
    ],
)
def test_a_create_that_is_retried_across_an_upgrade_has_the_same_digest(policy, ingress, digest):
    """The digests are those that the first release recorded."""
    basics = "base", Lifecycle(60), 1, None, {"A": "b"}, {}
    request = NewSandbox(*basics, {"egress": policy}, ingress)
    assert request.digest().startswith(digest)
