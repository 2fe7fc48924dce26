"""Keeps a log's table within its limits."""

from sqlalchemy import Connection, Table, select

from core.storage.schema import teams


def prune(db: Connection, table: Table, before: int, keep_per_team: int) -> None:
    """Deletes old rows, and limits each team separately so that none can push out another's."""
    column = table.c
    db.execute(table.delete().where(column.time < before))
    for team_id in db.scalars(select(teams.c.id)).all():
        own = column.team_id == team_id
        newest = select(column.id).where(own).order_by(column.id.desc())
        if surplus := db.scalar(newest.offset(keep_per_team).limit(1)):
            db.execute(table.delete().where(own, column.id <= surplus))
