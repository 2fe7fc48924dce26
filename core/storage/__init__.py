"""What the server stores. `data_dir` is the layout on disk, including the files that hold keys.

Records go in the `database` (`sqlite` or `postgres`, with `schema` and `migrations`). Log rows wait
for it in a `backlog` and its `backlog_file`. Disks go in the `store`, usually a btrfs `image`, and
`room` tracks its free space. `extents` finds shared blocks, for backups (`sharing`) and for the
`pack` format that goes to a cluster's `bucket`. `cipher` encrypts, `facts` are single values in the
database, and `ballast` keeps room for SQLite on a full disk.
"""
