"""The servers of a cluster's two roles.

An API replica (`api`) holds no state. Its `router` asks `destinations` for a node, and forwards the
request over one of `space.links`. A `node` passes the request to the application that a single
server runs. If it cannot take the request, it says so in a header, and the router tries another.
`status` serves probes and metrics.
"""
