"""Many machines as one. Each node is a whole server, on shared records and a shared bucket.

`members` is the table of nodes. On a node:

    ownership    which sandboxes it may change
    membership   joining, the heartbeat that renews its lease, and leaving
    deadman      freezes its sandboxes when the lease runs out, even if the server is dead
    handover     giving sandboxes up in a drain, and taking up those that other nodes gave up

On an API replica:

    watch        notices silent nodes, and has `losses` settle the sandboxes that they held
    directory    which node has a sandbox, and which should get a new one
"""
