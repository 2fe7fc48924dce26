"""Runs the suite against one server, and reports on it. `space conformance` is its command line.

`target` describes the server, `preflight` checks that it is usable, and `selection` says which
cases run. `session` starts `worker`, a pytest process that ignores the user's configuration, and
turns the `events` that its `plugin` sends into a `report`. `terminal`, `junit` and `page` render a
report, and `diff` compares two. `text` makes a server's untrusted text safe to show, and `errors`
has the exception that stops a run.

This file imports nothing, so that `report` and `diff` load without the `conformance` extra. The
whole package runs on any operating system, and without root.
"""
