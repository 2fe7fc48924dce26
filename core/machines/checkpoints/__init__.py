"""Saved sandboxes, and where they are kept.

`checkpoint` is the format, and `store` keeps each under its id on this host. `boot_cache` has the
ones that the server's own templates start from. In a cluster the store is the `shared` one, which
copies checkpoints to and from the bucket as `objects`.
Launches that need the same checkpoint share one build or transfer through `single_flight`.
"""
