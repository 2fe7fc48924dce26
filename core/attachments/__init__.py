"""What a sandbox has besides its machine: `egress/`, its way out, `volumes/` and `identity/`.

The lifecycle knows none of them by name: it calls each `attachment` of a list at the same moments.
A new one takes a package here, a column of its name in the table of sandboxes, and a line in
`space/wiring.py`.
"""
