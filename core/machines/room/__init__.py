"""Shares the store's free space among sandboxes whose disks, together, are far larger than it.

The `guard` is a process that outlives the server. It watches the store, and when room runs short it
judges each sandbox by the `policy`. First it caps the sandbox's disk, so that writes fail with
ENOSPC. If the sandbox still takes more room, the guard holds it, which stops its processes.
`writers` is how the guard measures and stops each kind of sandbox.

The `supervisor` is the server's side. It runs the guard, tells clients what the guard has done, and
takes back the blocks of deleted files.
"""
