"""The microVMs and containers on this host. Nothing here knows of records, teams or requests.

A `slot` holds all that the host has of one sandbox. The `launcher` copies one of the `checkpoints`
into the slot's `allocation` (a directory, a cgroup and user ids), and a `runtime` makes of that a
`machine` whose agent answers. The two runtimes are `firecracker/` and `container/`. Neither ever
tears a machine down: releasing the slot does that, after a failed launch and a crash alike.

`admission` says whether the host can take another sandbox, and `room/` keeps the ones that it has
from filling its disk. `trimming` frees the blocks of their deleted files.
"""
