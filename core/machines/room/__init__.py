"""Sharing the store's room among sandboxes whose disks, together, are far larger than it.

The `guard` is a process that outlives the server. It watches the store, and when room runs short it
judges each sandbox by the `policy`. First the sandbox's disk is capped, so that its writes fail
with ENOSPC. If it goes on taking room all the same, it is held still. `writers` is how the guard
measures and stops each kind of sandbox.

The `supervisor` is the server's side. It runs the guard, tells clients what that has done, and
takes back the blocks of deleted files.
"""
