"""What the routes work with."""

import dataclasses
from collections.abc import Awaitable, Callable

from starlette.requests import Request

from core.admin.nodes import Node
from core.builds.service import Builds
from core.sandboxes.engine import Engine
from core.sandboxes.traffic import Traffic
from core.secrets.store import Secrets
from core.web.access import Access, Caller


@dataclasses.dataclass(frozen=True)
class Services:
    engine: Engine
    traffic: Traffic
    builds: Builds
    secrets: Secrets
    access: Access
    nodes: Callable[[], Awaitable[list[Node]]]
    runtime: str
    domain: str  # Of sandboxes' ports.


@dataclasses.dataclass(frozen=True)
class Call:
    services: Services
    request: Request
    caller: Caller

    @property
    def engine(self) -> Engine:
        return self.services.engine

    @property
    def team(self) -> str:
        return self.caller.team_id
