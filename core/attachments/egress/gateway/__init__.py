"""The egress gateway's process. It parses guests' traffic, so it has no privileges and no keys.

`main` keeps a `tenant` for each sandbox, with its policy and limits. The sandbox's two sockets feed
`tcp` and `udp`, which pass DNS queries to `lookups`. Audit records wait in the `outbox` until the
server confirms them.

A TCP connection to an allowed address is spliced. Otherwise `sniff` finds the host name that it
starts with, and if that is allowed, `dial` resolves the name and connects to the result. Such a
connection, and any to a host with header rules, is relayed request by request (`relay1`, `relay2`).
`requests` checks each request and adds its headers, and `masking` hides secrets in the responses.
`watch` ends a relay whose guest has gone.
"""
