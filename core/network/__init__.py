"""A sandbox's network: one `link`, whose host end is alone in a `namespace` that has no uplink.

The host reaches a guest from a socket inside that namespace, and never changes its own firewall or
routes. `streams` and `splicing` carry bytes, and `authority` issues TLS certificates. `http1`, with
its `heads` and `bodies`, and `http2`, with its `pieces`, carry `messages`. `addresses` and
`http_proxy` serve the connections that the host makes for a team.
"""
