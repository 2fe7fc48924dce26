"""The gateway process. It parses what guests send, so it runs as nobody and holds no key.

`main` keeps a `tenant` for each sandbox, with its policy, limits and audit records. The tenant's
two sockets feed `tcp` and `udp`, and both hand port 53 to `lookups`. Records wait in the `outbox`
until the server confirms them.

A TCP connection goes one of three ways. If its address is allowed, it is spliced. If not, the name
that it opens with (`sniff`) may admit it: the gateway then resolves that name and `dial`s the
answer, whatever address the guest had asked for. Such a connection, and any to a host with header
rules, is relayed request by request (`relay1`, `relay2`), through the checks in `requests`.
"""
