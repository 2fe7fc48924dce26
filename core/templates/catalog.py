"""Resolves references to templates and snapshots, and changes a team's tags and names."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from core.model.checkpoint_id import CheckpointId
from core.model.errors import InvalidRequest, NotFound
from core.templates.listing import Listing
from core.templates.model import SHARED_TEAM, Build, Entry, Overview, Status, Template
from core.templates.names import DEFAULT_TAG, Name, require_tag
from core.templates.registry import Registry

_TAGS_NAMED = 10


class Built(NamedTuple):
    entry: Entry
    build: Build


class Unbuilt(NotFound):
    """The server has a recipe for this public template, and has yet to build it."""

    def __init__(self, name: str) -> None:
        super().__init__(f"template {name!r} has not been built yet")
        self.name = name


class Untagged(NotFound):
    """No ready build has the tag. The message begins as E2B's does, and `reason` stands alone."""

    def __init__(self, template: Overview, tag: str, *, is_own: bool) -> None:
        missing = f"tag '{tag}' does not exist for template '{template.entry.alias}'"
        self.reason = _why_not(template, tag) if is_own else missing
        super().__init__(f"{missing}: {self.reason}" if is_own else missing)


def _why_not(template: Overview, tag: str) -> str:
    name = template.entry.alias
    meant = [b for b in template.builds if tag in (b.id, *template.tags_of(b))]
    ready = [b for b in template.builds if b.status is Status.READY]
    tags = [each for build in ready for each in template.tags_of(build)]
    latest = next(iter(meant or ([] if tags else template.builds)), None)
    if latest and latest.status is Status.ERROR:
        return f"the build of '{name}' has failed. Read its log, and build it again"
    if latest and latest.status is not Status.READY:
        return f"'{name}' is still being built. Try again when its build is ready"
    if not ready:
        return f"'{name}' has no build. Build it first"
    names = ", ".join(f"{name}:{each}" for each in tags[:_TAGS_NAMED] or [ready[0].id])
    return f"'{name}' has only other tags. Use one of these names: {names}"


@dataclasses.dataclass(frozen=True)
class Catalog:
    base: Template
    registry: Registry
    listing: Listing
    discard: Callable[[CheckpointId], Awaitable[None]]
    public: Mapping[str, str | None]  # The templates that it builds, with their start commands.

    async def resolve(self, team_id: str, reference: str) -> Template | Built:
        name = Name.parse(reference)
        if name in (Name(None, self.base.id, None), Name(None, self.base.id, DEFAULT_TAG)):
            return self.base
        found = name and await self.registry.find(team_id, name)
        tag = (name and name.tag) or DEFAULT_TAG
        build = found.tagged(tag) if found else None
        is_overridden = found and found.entry.team != SHARED_TEAM
        if name and self.is_public(name) and not (build or is_overridden):
            raise Unbuilt(name.name)
        if not found:
            names = ", ".join([self.base.id, *self.public])
            advice = f"This server has: {names}, and what your team has built"
            raise NotFound(f"template {reference[:300]!r} not found. {advice}")
        # A snapshot holds its source's variables and network rules, so other teams may not use it.
        if build is None or (build.inheritance and found.entry.team_id != team_id):
            raise Untagged(found, tag, is_own=found.entry.team_id == team_id)
        if whole := await self.registry.with_variables(build):
            return Built(found.entry, whole)
        return await self.resolve(team_id, reference)  # The name has just passed to another build.

    def is_public(self, name: Name) -> bool:
        is_plain = name.team in (None, SHARED_TEAM) and name.tag in (None, DEFAULT_TAG)
        return is_plain and name.name in self.public

    def has_our_start(self, found: Built) -> bool:
        """Whether its start command is a public recipe's, which needs no team and no network."""
        entry, startup = found.entry, found.build.defaults.startup
        is_ours = entry.team == SHARED_TEAM and entry.name in self.public
        return is_ours and startup is not None and startup.start == self.public[entry.alias]

    def new_name(self, reference: str, labels: Sequence[str] = ()) -> tuple[Name, list[str]]:
        name = Name.require(reference)
        if name.name == self.base.id:
            raise InvalidRequest(f"{name.name} is the name of a template that the server provides")
        return name, list(dict.fromkeys(filter(None, (name.tag, *map(require_tag, labels)))))

    async def tag(
        self, team_id: str, target: str, labels: Sequence[str]
    ) -> tuple[Build, list[str]]:
        if not (labels := list(dict.fromkeys(map(require_tag, labels)))):
            raise InvalidRequest("name at least one tag")
        _, build = await self._own_build(team_id, target)
        await self.clear(await self.registry.tag(build, labels))
        return build, labels

    async def untag(self, team_id: str, reference: str, labels: Sequence[str]) -> None:
        if DEFAULT_TAG in (labels := list(map(require_tag, labels))):
            raise InvalidRequest(f"the tag {DEFAULT_TAG} cannot be removed")
        template = await self.registry.own(team_id, reference)
        await self.clear(await self.registry.untag(template.entry, labels))

    async def delete(self, team_id: str, reference: str) -> None:
        """Deletes a template, or one build if a tag is given. Its sandboxes carry on."""
        entry, build = (await self.registry.own(team_id, reference)).entry, None
        if Name.require(reference).tag:
            entry, build = await self._own_build(team_id, reference)
        await self.clear(await self.registry.delete(entry, build))

    async def clear(self, places: Sequence[CheckpointId]) -> None:
        for place in places:
            await self.discard(place)

    async def _own_build(self, team_id: str, reference: str) -> Built:
        await self.registry.own(team_id, reference)
        if isinstance(found := await self.resolve(team_id, reference), Built):
            return found
        raise NotFound(f"template {reference[:300]!r} is not your team's")
