"""What teams make to start sandboxes from. A snapshot is a build that was taken from a sandbox."""

import dataclasses
import enum
import functools
import uuid
from collections.abc import Mapping
from typing import Any

from core.host.cache import Artifact
from core.model import clock
from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import NotFound
from core.model.sandbox import Ingress, Size
from core.model.template import Defaults

SHARED_TEAM = "shared"  # Every team can start from this team's templates, by their bare names.


@dataclasses.dataclass(frozen=True)
class Template:
    id: str
    image: Artifact
    defaults: Defaults


class Status(enum.StrEnum):
    WAITING = "waiting"
    BUILDING = "building"
    READY = "ready"
    ERROR = "error"


@dataclasses.dataclass(frozen=True)
class Entry:
    """A team's template, which is a name for a series of builds."""

    id: str
    team_id: str
    team: str
    name: str | None
    public: bool
    created_at: int
    spawn_count: int
    last_spawned_at: int | None

    @property
    def alias(self) -> str:
        return self.name or self.id


@dataclasses.dataclass(frozen=True)
class Inheritance:
    """What a snapshot passes on from its source."""

    env: Mapping[str, str] = dataclasses.field(repr=False)
    attachments: Mapping[str, Any] = dataclasses.field(repr=False)
    ingress: Ingress


@dataclasses.dataclass(frozen=True)
class Failure:
    message: str
    step: str | None = None

    def shown_message(self, *, read_only: bool) -> str:
        """It may quote a command, with any credential that is on its line."""
        return "a read-only key cannot see why it failed" if read_only else self.message


@dataclasses.dataclass(frozen=True)
class Build:
    size: Size
    status: Status = Status.WAITING
    id: str = dataclasses.field(default_factory=lambda: str(uuid.uuid4()))
    template_id: str = ""  # Set when it is recorded.
    created_at: int = dataclasses.field(default_factory=clock.now)
    finished_at: int | None = None
    failure: Failure | None = None
    node_id: str | None = None  # In a cluster, the node that runs the build.
    # Once it is ready:
    defaults: Defaults = dataclasses.field(default_factory=Defaults)
    has_memory: bool = False
    # For a snapshot:
    sandbox_id: str | None = None
    inheritance: Inheritance | None = None

    @property
    def checkpoint(self) -> CheckpointId:
        return CheckpointId(CheckpointKind.BUILDS, self.id)

    def failed(self, failure: Failure) -> "Build":
        return dataclasses.replace(self, status=Status.ERROR, failure=failure)


@dataclasses.dataclass(frozen=True)
class Tag:
    tag: str
    build_id: str
    created_at: int


@dataclasses.dataclass(frozen=True)
class Overview:
    entry: Entry
    builds: list[Build]  # Newest first.
    tags: list[Tag]  # Newest first. While a build runs, its tags may also be on the previous build.

    def build(self, build_id: str) -> Build:
        if found := next((each for each in self.builds if each.id == build_id.lower()), None):
            return found
        raise NotFound(f"build {build_id[:100]!r} not found")

    def tagged(self, tag: str) -> Build | None:
        """The ready build that has this tag or id, which is what a sandbox would start from."""
        ready = {build.id: build for build in self.builds if build.status is Status.READY}
        ids = [each.build_id for each in self.tags if each.tag == tag]
        return next((ready[build_id] for build_id in (*ids, tag) if build_id in ready), None)

    def tags_of(self, build: Build) -> list[str]:
        return sorted(self._tags_by_build.get(build.id, ()))

    @functools.cached_property
    def _tags_by_build(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for each in self.tags:
            found.setdefault(each.build_id, []).append(each.tag)
        return found
