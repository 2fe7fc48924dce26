"""Records for tests that have a database and no server."""

import itertools

import hypothesis
import msgspec

from core.attachments.egress.policy import Policy
from core.model.clock import Clock
from core.model.sandbox import Ingress, Lifecycle, Sandbox, Size, new_id
from core.model.states import State
from core.model.template import Defaults
from core.sandboxes.cluster.members import Member, Members, Phase
from core.teams.keyring import Keyring
from core.teams.store import Teams

# For a property whose examples keep out of each other's way in one database or directory.
shares_fixtures = hypothesis.settings(
    # These repeat the profile of `conftest.py`, which imports this before it has loaded that.
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture],
)

_numbers = itertools.count()


class StoppedClock(Clock):
    """Moves only when a test adds to `seconds`."""

    seconds = 1_000_000

    def now(self):
        return round(self.seconds * 1000)

    def monotonic(self):
        return self.seconds


async def new_team(database):
    return await Teams(database).ensure(f"team-{next(_numbers)}")


async def new_keyring(database, master=bytes(32)):
    await (keyring := Keyring(database, lambda: [master], "the wrong key")).set_up(lambda _: {})
    return keyring


async def matching(records, team, query):
    batches = records.load(await records.search(team, query), query.states, with_variables=True)
    return [each async for batch in batches for each in batch]


async def new_node(database, **fields):
    name = f"node-{next(_numbers)}"
    fields = {"lease": 60, "phase": Phase.READY, "vacancies": 100, **fields}
    await Members(database).join(node := Member(name, name, "node.test", 1, "a CPU", **fields))
    return node


def sandbox(team, started_at=0, metadata=None, state=State.RUNNING):
    policy = msgspec.json.encode(Policy(False, ("a.test",), rules={"a.test": {"A": "b"}}))
    attachments = {"egress": msgspec.json.decode(policy), "volumes": None, "identity": None}
    network = attachments, Ingress(public=False)
    basics = (new_id(), team, state, "base", "base", Size(1, 128, 64), Defaults(), {"A": "é"})
    return Sandbox(*basics, metadata or {}, *network, Lifecycle(60), started_at, ends_at=2**50)
