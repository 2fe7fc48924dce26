"""Times any E2B-compatible server through the official SDK. `space bench` is its command line.

`client` creates and removes a run's sandboxes, `measures` holds the operations that are timed, and
`figures` summarises the samples. This file imports nothing, so that the command can still report
that the `conformance` extra is missing.
"""
