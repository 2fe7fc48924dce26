"""What the server keeps on disk.

`data_dir` is the layout. Records go in the `database`, whose tables are in `schema`. Disks and
memory images go in the `store`, a file system that can clone a file without copying it. It is
usually in an `image`, and `room` says how much more it can take. A `pack` is such files on their
way to a cluster's bucket, and a `backup` is all of it in an `archive`.
"""
