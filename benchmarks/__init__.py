"""SPACE against floors and peers, measured side by side. Run `python -m benchmarks` as root.

Like the tests, it starts its own servers in namespaces that have no uplink.

    comparison   taking turns between the sides, and a result with its target
    figures      the latest results, and the tables and `plot` that the docs get from them
    rig          what the benchmarks share: servers, the image, and the floor of an SDK call
    starts       create, command, pause and resume
    transfers    files and output
    transports   HTTP/2 against HTTP/1.1, and this checkout against an earlier commit
    egress       the gateway
    density      idle sandboxes, many sandboxes, and a noisy one
    microvms     what can be measured of Firecracker in the lab
    console      every page of the console, for a large team
    teams        a quiet team beside one that does its worst
    volumes      a volume against the sandbox's own disk
    scale        a simulation of a large cluster's database
    soak         a long mixed load
    programs/    floors and loads that run as processes of their own
"""
