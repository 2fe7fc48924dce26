"""The microVMs and containers on this host. Nothing here knows of records, teams or requests.

A `slot` holds all that the host has of one sandbox. The `launcher` copies one of the `checkpoints`
into the slot's `allocation` (a directory, a cgroup and user ids). A runtime, which is either
`firecracker/` or `container/`, then starts a `machine` there with the tools of the `guest_kit`, and
`ports` connects to its services. `loans` lets other processes connect too. A runtime never tears a
machine down. Releasing the slot does that, after a failed launch and a crash alike.

`admission` says whether the host can take another sandbox, and `room/` keeps the ones that it has
from filling its disk. `trimming` flushes their disks and frees the blocks of their deleted files.
"""
