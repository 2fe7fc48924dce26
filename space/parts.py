"""The parts that routes ask for, and those of them that need nothing but the records."""

from typing import Any, TypeVar, cast

from core.admin.changes import Changes
from core.admin.rotation import Rotation
from core.model.clock import Clock
from core.model.settings import Settings
from core.storage.database import Database
from core.teams.credentials import Credentials
from core.teams.store import Teams
from core.teams.usage import Ledger

T = TypeVar("T")


class Parts(dict[Any, Any]):
    """Each part under its type. A route's handler gets one by annotating a parameter with that."""

    def add(self, part: T, kind: type[T] | None = None) -> T:
        self[kind or type(part)] = part
        return part

    def __call__(self, kind: type[T]) -> T:
        return cast(T, self[kind])


def of_records(
    settings: Settings, database: Database, clock: Clock, credentials: Credentials
) -> Parts:
    parts, keyring = Parts({Database: database, Clock: clock}), credentials.keyring
    for part in (settings, credentials, keyring, Rotation(settings, database, keyring)):
        parts.add(part)
    for kind in (Teams, Changes, Ledger):
        parts.add(kind(database))
    return parts
