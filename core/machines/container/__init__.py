"""Sandboxes as runc containers, for machines without KVM. They share the host's kernel.

The `runtime` mounts a `rootfs`, and has runc start a `machine` from a `spec` and a `seccomp`
profile. runc is used for nothing after that, so its state is thrown away. `own_size` has the files
that tell the sandbox how large it is, and `nesting` has what lets it run containers itself.
A sandbox's cgroup has three children:

    keeper      a sleeping process that holds the namespaces, so that no host mount has to
    workload    the user's processes, under the limits that were asked for
    agent       the agent, beside the workload so that it still answers when that is exhausted
"""
