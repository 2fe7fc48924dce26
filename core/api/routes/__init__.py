"""Every route under /v1. A new file of routes must be added to the two lists here."""

from core.api.routes import (
    admin,
    clones,
    commands,
    events,
    files,
    operator,
    reports,
    sandboxes,
    secrets,
    templates,
)

_SUBJECTS = (
    sandboxes,
    commands,
    files,
    clones,
    reports,
    events,
    secrets,
    templates,
    operator,
    admin,
)

ROUTES = [route for subject in _SUBJECTS for route in subject.routes]
