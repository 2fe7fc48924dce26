"""The machine that the server runs on. The calls here block, so make them through a thread.

The kernel's interfaces are `linux`, `cgroups`, `uids`, `btrfs` and `files`. `programs` runs
host programs, such as those behind `ext4` and `debian`, whose images go in the `cache`. `checks`
finds what a host lacks, and `packages` installs it. `logs`, `progress` and `telemetry` report to
the operator.

Six modules are for the event loop: `periodic` repeats background work, `scheduler` divides the
loop's time between teams, `shares` divides what else is scarce, `precedence` gets it a CPU on a
full host, `garbage` times collections, and `rpc` carries calls between the server and its workers.
"""
