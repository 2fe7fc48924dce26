"""Volumes: file systems that outlast sandboxes, and that several can mount at once.

Each volume is an ext4 `image` that only the host's kernel mounts. The `store` keeps it mounted
while anything uses it. In a cluster, the `shared` store also lets one node at a time hold it, and
sends its changes to the bucket.

`model` has the types, `records` the table, and `service` what a team can do with a volume.
`content` reads and writes its files for the API, through a `tree` that no path can leave.

The `attachment` mounts volumes in sandboxes. A container gets a `bind` mount. A microVM mounts
NFS from a `file_server`, which is the program that `ganesha` fetches, configures and confines.
"""
