"""A route's declaration is all that dispatch, a cluster and OpenAPI need to know of it."""

import contextlib
import re
import types

import httpx
import pytest

from core.api import openapi
from core.api import routes as native
from core.model.errors import NotFound
from core.model.sandbox import new_id
from core.model.settings import Address
from core.sandboxes.cluster.directory import Location, Want
from core.teams.credentials import Caller
from core.teams.quotas import Quota
from core.teams.store import Team
from core.web.routing import Domain, Routes, Strict, TeamId, To, find
from e2b_compat.control import plane as control
from space import port
from space.app import Apis, App
from space.cluster.destinations import Destinations
from space.cluster.router import Router

RUNNING, AT_REST = new_id(), new_id()
KEY = "k" * 32

# Where a request goes for a sandbox that runs, and for one that no node has.
OWNER, OWNER_OR_PLACEMENT = ("owner", "any"), ("owner", "placed")
DESTINATIONS = [  # The first pattern that matches wins.
    (r"\* /health", ("replica",) * 2),
    (r"POST (/v[12])?/sandboxes", ("placed for wanted",) * 2),
    (r"POST /v[12]/(public-)?templates/{name}/builds(/{build})?", ("builder",) * 2),
    (r"\w+ (/v1/volumes|/volumecontent)/{volume}/.*", ("holder",) * 2),
    (r"GET /sandboxes/metrics", ("owner", "replica")),
    (r"GET (/v1)?/sandboxes/{id}", ("any",) * 2),
    (r"POST /v1/sandboxes/{id}/wake|(POST|PUT) (/v2)?/sandboxes/{id}/.*", OWNER_OR_PLACEMENT),
    (r"\w+ (/v[12])?/sandboxes/{id}.*", OWNER),
    (r".*", ("any",) * 2),
]


def node(name):
    return types.SimpleNamespace(id=name)


class Credentials:
    teams = types.MappingProxyType({"team": Team("team", "default", Quota(), False, False)})

    def __init__(self, *, is_operator):
        self._caller = Caller("team", is_operator=is_operator)

    async def of_key(self, key):
        return self._caller

    async def of_bearer(self, use, token):
        return "a%2Fb", self._caller

    def count_request(self, caller):
        pass

    def watching(self, caller):
        return contextlib.nullcontext()


class Cluster:
    """Stands in for a replica's watch, directory and links. Each node is named for its role."""

    def __init__(self):
        self.dialled = []
        self.is_building = False

    def ready(self):
        return [node("any"), node("builder")] if self.is_building else [node("any")]

    async def find(self, node_id):
        return node(node_id)

    async def locate(self, sandbox_id):
        return Location("", "owner") if sandbox_id == RUNNING else Location(want=Want("placed"))

    async def among(self, team_id, references):
        return [types.SimpleNamespace(node_id="holder")]

    async def owners(self, sandbox_ids):
        return ["owner"] if RUNNING in sandbox_ids else []

    async def want_for(self, team_id, template):
        return Want(f"placed for {template}")

    async def place(self, want, among, tried):
        return node(want.source)

    async def builders(self, team_id, template):
        self.is_building = True
        return ["builder"] if template == "a/b" else []

    def to(self, member):
        self.dialled.append(member.id)
        self.is_building = False
        raise NotFound("the request went no further")


@contextlib.asynccontextmanager
async def client_of(app):
    with port.bind(Address("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with (
            port.serving(app, port.accepted(listener)),
            httpx.AsyncClient(base_url=url, headers={"X-API-Key": KEY}) as client,
        ):
            yield client


def new_apis():
    apis = Apis(Credentials(is_operator=True))
    apis.control.credentials = Credentials(is_operator=False)
    return apis


def path_to(route, sandbox_id):
    return re.sub(r"\{.*?\}", "a%2Fb", route.path.replace("{id}", sandbox_id))


async def destinations_of(routes, apis):
    cluster, found = Cluster(), {}
    router = Router(apis, cluster, Destinations(cluster, cluster, None, cluster), cluster, 5)
    async with client_of(router) as api:
        for route in routes:
            for sandbox_id in (RUNNING, AT_REST):
                await api.request(
                    route.method.replace("*", "GET"),
                    path_to(route, sandbox_id),
                    params={"sandbox_ids": sandbox_id},
                    json={"templateID" if route in control.ROUTES else "template": "wanted"},
                )
                line = f"{route.method} {route.path}"
                reached = cluster.dialled.pop() if cluster.dialled else "replica"
                found[line] = (*found.get(line, ()), reached)
    return found


async def test_a_replica_sends_each_route_where_its_sandbox_or_template_is():
    apis = new_apis()
    found = await destinations_of([*apis.native.routes, *apis.control.routes], apis)
    assert len(found) > 100
    assert found == {
        line: next(where for pattern, where in DESTINATIONS if re.fullmatch(pattern, line))
        for line in found
    }


@pytest.mark.parametrize("name", ["native", "control"])
def test_no_route_hides_another(name):
    routes = getattr(new_apis(), name).routes
    for route in routes:
        assert find(routes, route.method, path_to(route, RUNNING)).route is route


class Greeting(Strict):
    word: str


def declare(path):
    routes = Routes("Greetings")

    @routes(f"POST {path}", To.OWNER_OR_PLACEMENT, 201, body_limit=2**21)
    async def greet(domain: Domain, team: TeamId, id: str, body: Greeting) -> list[str]:
        """Greet a sandbox."""
        return [domain, team, id, body.word[:5]]

    return routes


@pytest.mark.parametrize(("table", "prefix"), [(native.ROUTES, "/v1"), (control.ROUTES, "")])
async def test_a_new_route_is_one_declaration_and_its_handler(table, prefix, request):
    (route,) = declare(f"{prefix}/sandboxes/{{id}}/greeting")
    table.append(route)
    request.addfinalizer(table.pop)
    apis = new_apis()
    assert list((await destinations_of([route], apis)).values()) == [OWNER_OR_PLACEMENT]
    assert openapi.describe([route])["paths"][route.path]["post"]["summary"] == "Greet a sandbox."

    # The other routes need a whole engine.
    for api in (apis.native, apis.control):
        api.routes = [each for each in api.routes if each is route]
    async with client_of(App(apis, {Domain: "a.test"}, None)) as client:
        path = path_to(route, RUNNING)
        done = await client.post(path, json={"word": "hello" * 2**18})
        assert (done.status_code, done.json()) == (201, ["a.test", "team", RUNNING, "hello"])
        assert (await client.post(path, json={"word": "hello" * 2**19})).status_code == 413
        del client.headers["X-API-Key"]
        assert (await client.post(path, json={"word": "hello"})).status_code == 401


def test_a_handler_that_needs_what_the_wiring_lacks_stops_the_start():
    apis = new_apis()
    apis.native.routes = declare("/v1/sandboxes/{id}/greeting")
    with pytest.raises(TypeError, match="nothing supplies `domain"):
        App(apis, {}, None)
