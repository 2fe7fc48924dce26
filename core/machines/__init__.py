"""The two ways to run a sandbox, behind one protocol.

A sandbox starts from a `Checkpoint`, which is copied into its `Footprint` (a directory, a cgroup,
a range of user ids). A runtime makes of that a `Machine` whose agent answers. It never tears down:
removing the footprint does that, the same way for both, after a failed launch and after a crash of
the server alike.
"""
