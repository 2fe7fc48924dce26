"""Controls and records the traffic that leaves a sandbox.

A sandbox's network namespace has no route out. nftables redirects what the guest sends to two
sockets, which the server opens in that namespace and passes to the `gateway`. The gateway is an
unprivileged process that makes every outside connection itself. It identifies a sandbox by the
socket that its packets arrive on. While the gateway is down, nothing leaves.

    attachment  divides sandboxes between the workers, and gives those certificates and secrets
    worker      runs one of the gateway's processes, and tells it of each of its sandboxes
    policy      the rules that a sandbox's owner sets, and the operator's limits on them
    judge       decides from those rules whether a lookup or a connection is allowed
    control     the messages between the server and the gateway
    audit       keeps the gateway's decisions, within limits on their age and number
    spill       the file where a gateway that loses its server leaves its unsent decisions
"""
