"""What a sandbox starts from.

A `Template` here is a file system that the server itself made and never booted, such as `base`.
What teams build or snapshot is in the `registry`. The `catalog` finds either by name.
"""
