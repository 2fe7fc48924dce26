"""Sandboxes as runc containers, for machines without KVM. They share the host's kernel.

A sandbox's cgroup has three children:

    keeper      a sleeping process that holds the namespaces, so that no host mount has to
    workload    the user's processes, under the limits that were asked for
    agent       PID 1, beside the workload so that it still answers when that is exhausted

runc is used to start a container and for nothing after; its state is thrown away with the launch.
"""
