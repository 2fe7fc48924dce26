"""Traffic out of a sandbox.

A sandbox's namespace has no route out. nftables hands what the guest sends to two sockets that the
server opened in there and passed to the `gateway`, an unprivileged process that makes every outside
connection itself. Which socket a packet arrives on says whose it is. While the gateway is down,
nothing leaves.

    attachment  what the lifecycle calls as a sandbox starts, changes and ends
    policy      what a tenant asked for, and the operator's bounds on it
    judge       the decisions: pure functions of those
    supervisor  runs the gateway, and answers it over `control`: certificates and secrets
    audit       keeps what the gateway decided, for as long as `retention` allows
    handover    the decisions that a gateway still held when it lost its server
"""
