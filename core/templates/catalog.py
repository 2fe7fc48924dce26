"""Resolves references to templates and snapshots, and changes a team's tags and names."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from core.model.checkpoint_id import CheckpointId
from core.model.errors import InvalidRequest, NotFound
from core.templates.listing import Listing
from core.templates.model import Build, Entry, Template
from core.templates.names import DEFAULT_TAG, Name, require_tag
from core.templates.registry import Registry


class Built(NamedTuple):
    entry: Entry
    build: Build


@dataclasses.dataclass(frozen=True)
class Catalog:
    base: Template
    registry: Registry
    listing: Listing
    discard: Callable[[CheckpointId], Awaitable[None]]
    advice: Mapping[str, str]  # How to build each missing template that people expect to exist.

    async def resolve(self, team_id: str, reference: str) -> Template | Built:
        name = Name.parse(reference)
        if name in (Name(None, self.base.id, None), Name(None, self.base.id, DEFAULT_TAG)):
            return self.base
        advice = self.advice.get(name.name if name else "")
        if not (name and (found := await self.registry.find(team_id, name))):
            advice = advice or f"This server has: {self.base.id}, and what your team has built"
            raise NotFound(f"template {reference[:300]!r} not found. {advice}")
        build = found.tagged(tag := name.tag or DEFAULT_TAG)
        # A snapshot holds its source's variables and network rules, so other teams may not use it.
        if build is None or (build.inheritance and found.entry.team_id != team_id):
            missing = f"tag '{tag}' does not exist for template '{found.entry.alias}'"
            raise NotFound(f"{missing}. {advice}" if advice else missing)
        if whole := await self.registry.with_variables(build):
            return Built(found.entry, whole)
        return await self.resolve(team_id, reference)  # The name has just passed to another build.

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
