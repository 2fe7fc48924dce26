"""The two roles of a cluster, as servers.

An API replica (`api`) holds no state. Its `router` finds each request's `destinations` and forwards
it whole. A `node` serves the same application as a single machine does, behind a `doorman`. One
that cannot take a request says so with a header, and the router tries again.
"""
