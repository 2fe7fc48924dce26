"""Sandboxes as Firecracker microVMs.

A guest kernel boots (`boot`) once for each template and size, to make a checkpoint with memory, and
otherwise only from a checkpoint without. Every other start is a restore: a new `vmm` under the
jailer maps the memory image privately, so that clones share its pages until they write.
"""
