"""Templates, builds and tags in the database. Each change is one transaction.

Methods that change something return the ids of the checkpoints that nothing refers to any more.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Select, func, select

from core.model import clock
from core.model.checkpoint_id import CheckpointId, CheckpointKind
from core.model.errors import Conflict, InvalidRequest, KeyWithdrawn, NotFound
from core.model.sandbox import new_id
from core.model.template import Defaults
from core.storage.database import (
    Database,
    as_dict,
    delete_all,
    gather_attachments,
    scalar,
    spread_attachments,
)
from core.storage.schema import build_logs, build_variables, builds, tags, teams, templates
from core.teams import quotas
from core.teams.keyring import Keyring, Sealed, put_sealed
from core.templates.model import (
    SHARED_TEAM,
    Build,
    Entry,
    Failure,
    Inheritance,
    Overview,
    Status,
    Tag,
)
from core.templates.names import DEFAULT_TAG, Name

MAX_TAGS = 1000  # On one template.
UNTAGGED_KEPT = 10  # Untagged builds can still be started by their ids, and their logs can be read.

ENTRIES = select(templates, teams.c.name.label("team")).join(teams)

_LINES_DELETED_AT_ONCE = 5000  # Old builds with more in their logs are left to `Registry.prune`.
_UNTAGGED = ~select(tags).where(tags.c.build_id == builds.c.id).exists()
_RETIRED = _UNTAGGED & (builds.c.status != Status.BUILDING)


class _Variables(msgspec.Struct):
    defaults: Defaults
    inheritance: Inheritance | None


class Registry:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database, self._keyring = database, keyring

    async def find(self, team_id: str, name: Name) -> Overview | None:
        """Finds a template that the team owns or is allowed to start from."""

        def find(db: Connection) -> Overview | None:
            entry = _find(db, team_id, name)
            return overview(db, entry) if entry else None

        return await self._database.read(find)

    async def with_variables(self, build: Build) -> Build | None:
        """Builds are read without their variables, which are encrypted. None if it has gone."""
        query = select(build_variables.c.key_id, build_variables.c.sealed)
        query = query.select_from(builds.outerjoin(build_variables)).where(builds.c.id == build.id)
        if not (row := await self._database.read(lambda db: db.execute(query).first())):
            return None
        if not row.key_id:
            return build
        found = msgspec.json.decode(await self._keyring.open(*row), type=_Variables)
        return dataclasses.replace(build, **msgspec.structs.asdict(found))

    async def own(self, team_id: str, reference: str) -> Overview:
        name = Name.parse(reference)
        found = name and await self.find(team_id, name)
        if not found or found.entry.team_id != team_id:
            raise NotFound(f"template {reference[:300]!r} not found")
        return found

    async def add(
        self, team_id: str, name: Name | None, labels: Sequence[str], build: Build
    ) -> tuple[Entry, Build, list[CheckpointId]]:
        """Records a build, and also creates its template if the name is new or is None."""
        blank, sealed = await self._seal(team_id, build)
        return await self._database.run(lambda db: _add(db, team_id, name, labels, blank, sealed))

    async def rehearse(
        self, team_id: str, name: Name | None, labels: Sequence[str], build: Build
    ) -> None:
        """Raises whatever `add` would raise, without changing anything."""

        def rehearse(db: Connection) -> None:
            with db.begin_nested() as savepoint:
                _add(db, team_id, name, labels, _blanked(build), None)
                savepoint.rollback()

        await self._database.run(rehearse)

    async def begin(self, entry: Entry, build: Build, node_id: str | None) -> Build:
        def begin(db: Connection) -> None:
            current = overview(db, entry)
            _check_not_building(current, current.tags_of(build))
            running = _count(db, entry.team_id, builds.c.status == Status.BUILDING)
            quotas.of(db, entry.team_id).check(builds=running + 1)
            waiting = (builds.c.id == build.id) & (builds.c.status == Status.WAITING)
            begun = {"status": Status.BUILDING, "node_id": node_id}
            if not db.execute(builds.update().where(waiting), begun).rowcount:
                raise InvalidRequest(f"build {build.id} has already been started")

        await self._database.run(begin)
        return dataclasses.replace(build, status=Status.BUILDING, node_id=node_id)

    async def finish(self, build: Build) -> list[CheckpointId]:
        owner = select(templates.c.team_id).where(templates.c.id == build.template_id)
        sealed = None
        if team_id := await scalar(self._database, owner):
            try:
                build, sealed = await self._seal(team_id, build)
            except KeyWithdrawn as error:
                build = _blanked(build).failed(Failure(str(error)))
        return await self._database.run(lambda db: finish(db, build, sealed))

    async def seal_the_plain(self) -> int:
        """Encrypts the variables that the first release stored. Returns in how many records."""
        is_sealed = select(build_variables).where(build_variables.c.id == builds.c.id).exists()
        is_plain = ~is_sealed & (builds.c.status == Status.READY)

        async def seal(build_id: str, team_id: str) -> None:
            which = builds.c.id == build_id
            if not (found := await self._builds(which & is_plain)):
                return
            blank, sealed = await self._seal(team_id, found[0])

            def write(db: Connection) -> None:
                if db.execute(builds.update().where(which), _to_row(blank)).rowcount:
                    put_sealed(db, build_variables, build_id, sealed)

            await self._database.run(write)

        query = select(builds.c.id, templates.c.team_id).join(templates).where(is_plain)
        for row in (rows := await self._database.read(lambda db: db.execute(query).all())):
            with contextlib.suppress(KeyWithdrawn):
                await seal(*row)
        return len(rows)

    async def tag(self, build: Build, labels: Sequence[str]) -> list[CheckpointId]:
        def tag(db: Connection) -> list[CheckpointId]:
            if not db.scalar(select(builds.c.id).where(builds.c.id == build.id)):
                raise NotFound(f"build {build.id} has been deleted")
            _tag(db, build, labels)
            return _settle(db, build.template_id)

        return await self._database.run(tag)

    async def untag(self, entry: Entry, labels: Collection[str]) -> list[CheckpointId]:
        def untag(db: Connection) -> list[CheckpointId]:
            db.execute(tags.delete().where(tags.c.template_id == entry.id, tags.c.tag.in_(labels)))
            return _settle(db, entry.id)

        return await self._database.run(untag)

    async def delete(self, entry: Entry, build: Build | None) -> list[CheckpointId]:
        """Deletes one build, or all of the template's builds if `build` is None."""
        which = builds.c.id == build.id if build else builds.c.template_id == entry.id
        await self._delete_logs(select(builds.c.id).where(which))
        return await self._database.run(lambda db: _delete(db, which) + _settle(db, entry.id))

    async def prune(self) -> list[CheckpointId]:
        """Deletes the old builds whose logs were too long to go when they lost their place."""
        crowded = select(builds.c.template_id).where(_RETIRED).group_by(builds.c.template_id)
        crowded = crowded.having(func.count() > UNTAGGED_KEPT)
        obsolete = []
        for each in await self._database.read(lambda db: db.scalars(crowded).all()):
            await self._delete_logs(_surplus(each))
            obsolete += await self._database.run(functools.partial(_settle, template_id=each))
        return obsolete

    async def publish(self, entry: Entry, public: bool) -> None:
        statement = templates.update().where(templates.c.id == entry.id).values(public=public)
        await self._database.run(lambda db: db.execute(statement))

    async def entries_of(self, team_id: str) -> list[Entry]:
        query = ENTRIES.where(templates.c.team_id == team_id)
        return await self._database.read(lambda db: list(map(as_entry, db.execute(query))))

    async def with_status(self, status: Status) -> list[Build]:
        return await self._builds(builds.c.status == status)

    async def _builds(self, which: ColumnElement[bool]) -> list[Build]:
        query = select(builds).where(which)
        return await self._database.read(lambda db: [as_build(row) for row in db.execute(query)])

    async def _delete_logs(self, build_ids: Select[Any]) -> None:
        """They may be gigabytes, which would hold up the database if they went with the builds."""
        for each in await self._database.read(lambda db: db.scalars(build_ids).all()):
            await delete_all(self._database, build_logs.c.id, build_logs.c.build_id == each)

    async def _seal(self, team_id: str, build: Build) -> tuple[Build, Sealed | None]:
        if self._keyring.has_old_node or build.status is not Status.READY:
            return build, None
        text = msgspec.json.encode(_Variables(build.defaults, build.inheritance))
        return _blanked(build), await self._keyring.seal(team_id, text)


def _blanked(build: Build) -> Build:
    if kept := build.inheritance:
        kept = Inheritance({}, {name: {} for name in kept.attachments}, kept.ingress)
    return dataclasses.replace(build, defaults=build.defaults.blanked(), inheritance=kept)


def as_entry(row: Any) -> Entry:
    return msgspec.convert(as_dict(row), Entry)


def as_build(row: Any) -> Build:
    inherited = row.inheritance and gather_attachments(row.inheritance, Inheritance)
    return msgspec.convert(as_dict(row) | {"inheritance": inherited}, Build)


def _to_row(build: Build) -> dict[str, Any]:
    row: dict[str, Any] = msgspec.to_builtins(build)
    return row | {"inheritance": row["inheritance"] and spread_attachments(row["inheritance"])}


def overview(db: Connection, entry: Entry) -> Overview:
    newest = builds.c.created_at.desc(), builds.c.id.desc()
    made = select(builds).where(builds.c.template_id == entry.id).order_by(*newest)
    return Overview(entry, [as_build(row) for row in db.execute(made)], _tags(db, entry.id))


def finish(db: Connection, build: Build, sealed: Sealed | None = None) -> list[CheckpointId]:
    """Records a build's result. A ready build takes over its tags, and a failed one loses them."""
    row = _to_row(dataclasses.replace(build, finished_at=clock.now()))
    unfinished = (builds.c.id == build.id) & builds.c.finished_at.is_(None)
    if not db.execute(builds.update().where(unfinished), row).rowcount:
        return [build.checkpoint]  # It was deleted while it ran, or its node was lost.
    put_sealed(db, build_variables, build.id, sealed)
    if build.status is Status.ERROR:
        db.execute(tags.delete().where(tags.c.build_id == build.id))
    return _settle(db, build.template_id)


def _tags(db: Connection, template_id: str) -> list[Tag]:
    query = select(tags.c.tag, tags.c.build_id, tags.c.created_at).order_by(tags.c.id.desc())
    return [Tag(*row) for row in db.execute(query.where(tags.c.template_id == template_id))]


def _find(db: Connection, team_id: str, name: Name) -> Entry | None:
    own, shared = templates.c.team_id == team_id, teams.c.name == SHARED_TEAM
    owner = teams.c.name == name.team if name.team else own | shared
    by_name, by_id = (templates.c.name == name.name) & owner, templates.c.id == name.name
    query = ENTRIES.where(by_name | (by_id & owner if name.team else by_id))
    row = db.execute(query.where(own | shared | templates.c.public).order_by(own.desc())).first()
    return as_entry(row) if row else None


def _add(
    db: Connection,
    team_id: str,
    name: Name | None,
    labels: Sequence[str],
    build: Build,
    sealed: Sealed | None,
) -> tuple[Entry, Build, list[CheckpointId]]:
    team = db.scalar(select(teams.c.name).where(teams.c.id == team_id))
    if name and name.team not in (None, team):
        raise InvalidRequest(f"your names can start with {team}/ and with no other team")
    if not (entry := name and _find(db, team_id, name._replace(team=team))):
        if name and db.scalar(select(templates.c.id).where(templates.c.id == name.name)):
            raise InvalidRequest(f"{name.name} is the id of another team's template")
        label = name.name if name else None
        entry = Entry("t" + new_id()[1:], team_id, str(team), label, False, clock.now(), 0, None)
        db.execute(templates.insert(), msgspec.to_builtins(entry))
    labels = labels or [DEFAULT_TAG]
    _check_not_building(overview(db, entry), labels)
    build = dataclasses.replace(build, template_id=entry.id)
    db.execute(builds.insert(), _to_row(build))
    put_sealed(db, build_variables, build.id, sealed)
    _tag(db, build, labels)
    obsolete = _settle(db, entry.id)
    quota = quotas.of(db, team_id)
    if build.sandbox_id:
        quota.check(snapshots=_count(db, team_id, builds.c.sandbox_id.is_not(None)))
    else:
        quota.check(templates=_count(db, team_id, builds.c.sandbox_id.is_(None)))
    return entry, build, obsolete


def _check_not_building(template: Overview, labels: Sequence[str]) -> None:
    for build in template.builds:
        if build.status is Status.BUILDING and set(labels) & set(template.tags_of(build)):
            raise Conflict(f"build {build.id} of {template.entry.alias} is already in progress")


def _count(db: Connection, team_id: str, which: ColumnElement[bool]) -> int:
    query = select(func.count()).select_from(builds.join(templates))
    return db.scalar(query.where(templates.c.team_id == team_id, which)) or 0


def _tag(db: Connection, build: Build, labels: Sequence[str]) -> None:
    if len({*labels, *(each.tag for each in _tags(db, build.template_id))}) > MAX_TAGS:
        raise InvalidRequest(f"a template may have {MAX_TAGS} tags: remove some")
    db.execute(tags.delete().where(tags.c.build_id == build.id, tags.c.tag.in_(labels)))
    row = {"template_id": build.template_id, "build_id": build.id, "created_at": clock.now()}
    db.execute(tags.insert(), [{**row, "tag": label} for label in dict.fromkeys(labels)])


def _settle(db: Connection, template_id: str) -> list[CheckpointId]:
    """Drops the tags that newer builds have taken, and then the builds that are no longer kept."""
    query = select(tags.c.id, tags.c.tag, builds.c.status).join(builds).order_by(tags.c.id.desc())
    taken, claimed = set[str](), set[str]()
    for row in db.execute(query.where(tags.c.template_id == template_id)).all():
        if row.tag in (claimed if row.status == Status.WAITING else taken):
            db.execute(tags.delete().where(tags.c.id == row.id))
        claimed.add(row.tag)
        if row.status == Status.READY:
            taken.add(row.tag)
    own = builds.c.template_id == template_id
    obsolete = _delete(db, own & _UNTAGGED & builds.c.sandbox_id.is_not(None))
    old = db.scalars(_surplus(template_id)).all()
    their_lines = select(build_logs.c.id).where(build_logs.c.build_id.in_(old))
    if old and not db.scalar(their_lines.offset(_LINES_DELETED_AT_ONCE).limit(1)):
        obsolete += _delete(db, builds.c.id.in_(old))
    if not db.scalar(select(builds.c.id).where(own).limit(1)):
        db.execute(templates.delete().where(templates.c.id == template_id))
    return obsolete


def _surplus(template_id: str) -> Select[Any]:
    retired = select(builds.c.id).where(builds.c.template_id == template_id, _RETIRED)
    return retired.order_by(builds.c.created_at.desc()).offset(UNTAGGED_KEPT)


def _delete(db: Connection, which: ColumnElement[bool]) -> list[CheckpointId]:
    deleted = db.execute(builds.delete().where(which).returning(builds.c.id, builds.c.status))
    # The checkpoint of an unfinished build is removed by its builder.
    return [
        CheckpointId(CheckpointKind.BUILDS, row.id) for row in deleted if row.status == Status.READY
    ]
