"""From a request to the record of a sandbox that has yet to start. Nothing here touches a host."""

import dataclasses
from typing import Any, NamedTuple

from core.attachments.egress.policy import Policy
from core.model import clock
from core.model.checkpoint_id import CheckpointId
from core.model.errors import InvalidRequest
from core.model.sandbox import Ingress, Lifecycle, NewSandbox, Sandbox, Size, check_range, new_id
from core.model.settings import MIN_MEMORY_MB, Settings
from core.model.states import State
from core.model.template import Defaults
from core.model.tokens import TokenKeys
from core.templates.catalog import Built
from core.templates.model import Entry, Inheritance, Template
from core.templates.names import FILES_ONLY


class Draft(NamedTuple):
    sandbox: Sandbox
    origin: Template | CheckpointId
    memory: bool  # Whether the origin's memory image is restored, if it has one.
    description: str
    is_copy: bool = False  # Of a sandbox, as opposed to a template.
    warning: str | None = None
    is_warm: bool = False  # Whether the pool has started its machine.


@dataclasses.dataclass(frozen=True)
class Drafts:
    settings: Settings
    token_keys: TokenKeys

    def from_template(self, team_id: str, request: NewSandbox, template: Template) -> Draft:
        settings = self.settings
        self.check_timeout(request.lifecycle.timeout, least=1)
        default = Size(settings.cpus, settings.memory, settings.disk)
        sandbox = Sandbox(
            **self._fresh(),
            team_id=team_id,
            template_id=template.id,
            alias=template.id,
            size=self.resized(default, request.cpus, request.memory_mb),
            defaults=template.defaults,
            env=request.env,
            metadata=request.metadata,
            egress=request.egress or Policy(),
            ingress=request.ingress or Ingress(),
            lifecycle=request.lifecycle,
        )
        return Draft(sandbox, template, True, f"Started from {template.id}.")

    def from_build(self, team_id: str, request: NewSandbox, built: Built, *, memory: bool) -> Draft:
        self.check_timeout(request.lifecycle.timeout, least=1)
        (template, build), source = built, built.build.inheritance
        memory = memory and build.has_memory
        size = self.resized(build.size, request.cpus, request.memory_mb)
        if memory and size != build.size and source:
            raise InvalidRequest(
                f"the snapshot's memory needs {build.size.cpus} CPUs and "
                f"{build.size.memory_mb} MiB. For another size, add {FILES_ONLY} to its name"
            )
        inherited = source or Inheritance({}, Policy(), Ingress())
        sandbox = Sandbox(
            **self._fresh(),
            team_id=team_id,
            template_id=template.id,
            alias=template.alias,
            size=size,
            defaults=build.defaults,
            env={**inherited.env, **request.env},
            metadata=request.metadata,
            egress=request.egress or inherited.egress,
            ingress=request.ingress or inherited.ingress,
            lifecycle=request.lifecycle,
        )
        if source:
            description = f"Started from snapshot {template.alias}, {_with(memory)}"
            return Draft(sandbox, build.checkpoint, memory, description, is_copy=True)
        description = f"Started from {template.alias}:{build.id}."
        return Draft(sandbox, build.checkpoint, memory and size == build.size, description)

    def for_build(self, template: Entry, size: Size, defaults: Defaults) -> Sandbox:
        return Sandbox(
            **self._fresh(),
            team_id=template.team_id,
            template_id=template.id,
            alias=template.alias,
            size=size,
            defaults=defaults,
            env={},
            metadata={},
            egress=Policy(),
            ingress=Ingress(),
            lifecycle=Lifecycle(self.settings.build_timeout),
        )

    def fork_of(self, source: Sandbox, place: CheckpointId, timeout: int, *, memory: bool) -> Draft:
        lifecycle = dataclasses.replace(source.lifecycle, timeout=timeout)
        sandbox = dataclasses.replace(source, **self._fresh(), lifecycle=lifecycle)
        return Draft(
            sandbox, place, memory, f"Forked from {source.id}, {_with(memory)}", is_copy=True
        )

    def resized(self, size: Size, cpus: int | None, memory_mb: int | None) -> Size:
        most = self.settings
        if cpus is not None:
            check_range("CPU count", cpus, 1, most.max_cpus, "CPUs (the server's --max-cpus)")
            size = dataclasses.replace(size, cpus=cpus)
        if memory_mb is not None:
            unit = "MiB (the server's --max-memory)"
            check_range("memory", memory_mb, MIN_MEMORY_MB, most.max_memory, unit)
            size = dataclasses.replace(size, memory_mb=memory_mb)
        return size

    def check_timeout(self, timeout: int, least: int) -> None:
        most = self.settings.max_lifetime
        check_range("timeout", timeout, least, most, "s (the server's --max-lifetime)")

    def _fresh(self) -> dict[str, Any]:
        now = clock.now()
        identity = {"id": new_id(), "token_key": self.token_keys.current}
        unasked = {"request_key": None, "request_digest": None}
        unborn = {"state": State.STARTING, "version": 0, "generation": 0, "stored": None}
        return {**identity, **unasked, **unborn, "started_at": now, "ends_at": now}


def _with(memory: bool) -> str:
    return "with its memory and processes." if memory else "with its files alone."
