"""Many machines as one. Each node is a whole engine, on shared records and a shared bucket.

A sandbox with a machine has an owner, and the records refuse any other node's change to it. One at
rest has none: it is in the bucket, and any node may claim it.

    members      the table of nodes, and the facts that all processes must agree on
    object_store        checkpoints and uploads in the `bucket`, with their records in `objects`

On a node:

    membership   joining, the heartbeat that renews its lease, and leaving
    fence        freezes its sandboxes when the lease runs out, even with the server dead
    handover     giving sandboxes up in a drain, and taking up those that others have
    shelves      keeps its checkpoints in the object_store; `uploads` does so for builds' files

On an API replica:

    watch        notices silent nodes, and has `losses` settle what they held
    directory    who has a sandbox, and by `placement` who should get one
    links        mutual TLS to the nodes
"""
