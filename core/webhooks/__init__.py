"""Webhooks: a team's own URLs, to which the server posts the events of its sandboxes.

`store` has the webhooks. `core/sandboxes/history.py` queues a delivery with each event, and
`dispatcher` works that queue off, on every node of a cluster. `sender` makes one request, under the
operator's rules for sandboxes' traffic, and `attempts` keeps the log of what came of each.
"""
