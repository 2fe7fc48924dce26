"""E2B's control plane: the routes that take an API key, declared as `core.web.routing` describes.

`plane` gathers the routes and checks keys. The handlers are in `sandboxes`, `clones`, `reports`,
`builds`, `templates`, `secrets`, `events`, `webhooks`, `team_metrics` and `server`. `messages` and
`network` convert a sandbox's JSON, and `listing` parses query strings and page tokens.
"""
