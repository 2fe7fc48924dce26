"""Sharing the store's room among sandboxes whose disks, together, are far larger than it.

The `guard` is a process that outlives the server. It watches the store, and when room runs short it
judges each sandbox by its `ration`: first the sandbox's disk is capped, so that its writes fail
with ENOSPC, and if it goes on taking room all the same, it is held still. `wards` are the guard's
view of sandboxes. The `warden` is the server's side: it runs the guard, tells clients what that
has done, and takes back the blocks of deleted files.
"""
