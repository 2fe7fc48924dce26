"""E2B's wire format. Each handler parses a request, calls `core`, and renders the answer.

E2B has three planes: `control/` (sandboxes, templates and secrets, by API key), `envd/` (commands
and files, by a sandbox's token) and `ingress/` (a sandbox's own ports). `errors` is the one table
from this server's errors to E2B's statuses, and `proxy_errors` has the form that they take on the
way into a sandbox. `environment` has the `E2B_*` variables.
"""
