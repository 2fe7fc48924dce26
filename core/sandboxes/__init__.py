"""Sandboxes from create to kill.

An API calls `engine`, `clones` (snapshots and forks) or `traffic` (requests to a sandbox itself).
These check the request and wait for the sandbox's turn. Below them:

    transitions   the steps of each change of state, in an order that a crash can interrupt anywhere
    reconciler        the changes that nobody asks for: deadlines, deaths, memory pressure, recovery
    pool          machines that are started ahead of a create, as many as `demand` says
    node          the machines and checkpoints on this host
    records       the truth, in the database; the `roster` keeps a little of it at hand
"""
