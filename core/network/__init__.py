"""A sandbox's network: one `link`, whose host end is alone in a `namespace` that has no uplink.

The host reaches a guest from a socket inside that namespace, and never changes its own firewall or
routes. `streams`, `splicing`, `http1` and `http2` carry traffic, and `authority` issues TLS
certificates. `addresses` and `http_proxy` serve the connections that the host makes for a team.
"""
