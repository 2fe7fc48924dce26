"""Sandboxes as Firecracker microVMs.

The `runtime` boots a kernel (`boot`) once for each template and size, to make a checkpoint with
memory, and also when a checkpoint has no memory. Every other start is a restore: a new `vmm` under
the jailer maps the memory image privately, so that clones share its pages until they write. A
`machine` drives its VMM through the `api`. `release` and `boot_files` obtain what a boot needs.
"""
