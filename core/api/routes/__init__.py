"""Every route under /v1. A new file of routes must be added to the list here."""

from importlib import import_module

from core.web.routing import Route

_SUBJECTS = (
    *("sandboxes", "commands", "files", "clones", "reports", "timeline", "usage"),
    *("sights", "history", "webhooks", "volumes", "secrets", "templates"),
    *("operator", "admin", "server_keys"),
)

ROUTES: list[Route] = [
    route for subject in _SUBJECTS for route in import_module(f"{__name__}.{subject}").routes
]
