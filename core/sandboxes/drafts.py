"""From a request to the record of a sandbox that has yet to start. Nothing here touches a host."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from core.attachments.attachment import Attachment, Heir
from core.machines.launcher import Source
from core.model.checkpoint_id import CheckpointId
from core.model.clock import Clock
from core.model.errors import InvalidRequest
from core.model.sandbox import Ingress, Lifecycle, Sandbox, Size, check_range, new_id
from core.model.settings import MIN_MEMORY_MB, Settings
from core.model.states import State
from core.model.template import Defaults
from core.sandboxes.requests import NewSandbox
from core.templates.catalog import Catalog
from core.templates.model import Entry, Inheritance, Template
from core.templates.names import FILES_ONLY

_NOTHING = Inheritance({}, {}, Ingress())
_PRIVATE_BUT_OPEN = (  # In E2B's words, since only its route can ask for an open sandbox.
    "You cannot create a sandbox without public access "
    "unless you enable secure envd access via 'secure' flag."
)


class Draft(NamedTuple):
    sandbox: Sandbox
    source: Source
    memory: bool  # Whether the source's memory image is restored, if it has one.
    description: str
    is_copy: bool = False  # Whether it is a fork or comes from a snapshot, and not a template.
    warning: str | None = None
    is_warm: bool = False  # Whether the pool has started its machine.
    starts_early: bool = False  # Whether its start command can run before it is anyone's.

    @property
    def early(self) -> Defaults | None:
        return self.sandbox.defaults if self.starts_early else None


@dataclasses.dataclass(frozen=True)
class Drafts:
    settings: Settings
    clock: Clock
    catalog: Catalog
    attachments: Sequence[Attachment]

    async def of(self, team_id: str, request: NewSandbox) -> Draft:
        reference, settings = request.template.removesuffix(FILES_ONLY), self.settings
        found = await self.catalog.resolve(team_id, reference)
        self.check_timeout(request.lifecycle.timeout, least=1)
        if isinstance(found, Template):
            size = Size(settings.cpus, settings.memory, settings.disk)
            sandbox = await self._new(team_id, request, found.id, found.id, size, found.defaults)
            return Draft(sandbox, found, True, f"Started from {found.id}.")
        (entry, build), inherited = found, found.build.inheritance
        sandbox = await self._new(
            team_id, request, entry.id, entry.alias, build.size, build.defaults, inherited
        )
        sandbox = dataclasses.replace(sandbox, build_id=build.id)
        memory = reference == request.template and build.has_memory
        if not inherited:
            description = f"Started from {entry.alias}:{build.id}."
            memory = memory and sandbox.size == build.size
            early = not memory and self.catalog.has_our_start(found)
            return Draft(sandbox, build.checkpoint, memory, description, starts_early=early)
        if memory and sandbox.size != build.size:
            raise InvalidRequest(
                f"the snapshot's memory needs {build.size.cpus} CPUs and "
                f"{build.size.memory_mb} MiB. For another size, add {FILES_ONLY} to its name"
            )
        description = f"Started from snapshot {entry.alias}, {_with(memory)}"
        return Draft(sandbox, build.checkpoint, memory, description, is_copy=True)

    async def for_build(self, entry: Entry, size: Size, defaults: Defaults) -> Sandbox:
        request = NewSandbox(entry.id, Lifecycle(self.settings.build_timeout))
        return await self._new(entry.team_id, request, entry.id, entry.alias, size, defaults)

    def fork_of(
        self, source: Sandbox, saved: CheckpointId, timeout: int, *, memory: bool, stays_open: bool
    ) -> Draft:
        lifecycle = dataclasses.replace(source.lifecycle, timeout=timeout)
        carried = self.inherited_by("fork", source)
        sandbox = dataclasses.replace(source, **self._fresh(), lifecycle=lifecycle)
        opened_by = source.opened_by if stays_open else None
        sandbox = dataclasses.replace(sandbox, attachments=carried, opened_by=opened_by)
        description = f"Forked from {source.id}, {_with(memory)}"
        return Draft(sandbox, saved, memory, description, is_copy=True)

    def inherited_by(self, heir: Heir, source: Sandbox) -> Mapping[str, Any]:
        return {a.name: a.inherit(source.attachments.get(a.name), heir) for a in self.attachments}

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

    async def _new(
        self,
        team_id: str,
        request: NewSandbox,
        template_id: str,
        alias: str,
        size: Size,
        defaults: Defaults,
        inherited: Inheritance | None = None,
    ) -> Sandbox:
        inherited = inherited or _NOTHING
        asked, kept = request.attachments, inherited.attachments
        ingress = request.ingress or inherited.ingress
        if request.opened_by and not ingress.public:  # A command could reach the private ports.
            raise InvalidRequest(_PRIVATE_BUT_OPEN)
        return Sandbox(
            **self._fresh(),
            team_id=team_id,
            template_id=template_id,
            alias=alias,
            size=self.resized(size, request.cpus, request.memory_mb),
            defaults=defaults,
            env={**inherited.env, **request.env},
            metadata=request.metadata,
            attachments={
                each.name: await each.reserve(team_id, asked.get(each.name), kept.get(each.name))
                for each in self.attachments
            },
            ingress=ingress,
            opened_by=request.opened_by,
            lifecycle=request.lifecycle,
        )

    def _fresh(self) -> dict[str, Any]:
        now = self.clock.now()
        unasked = {"request_key": None, "request_digest": None}
        unborn = {"state": State.STARTING, "version": 0, "generation": 0, "stored": None}
        return {"id": new_id(), **unasked, **unborn, "started_at": now, "ends_at": now}


def _with(memory: bool) -> str:
    return "with its memory and processes." if memory else "with its files alone."
