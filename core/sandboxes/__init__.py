"""The life of a sandbox, from its create to its kill.

An API calls one of four classes. Each checks the request and takes the sandbox's lock.

    create      makes a sandbox, from a draft of its record and perhaps a slot from the `pool`
    engine      finds, pauses, resumes, changes and kills sandboxes
    clones      takes snapshots, forks and rolls back
    traffic     lets a request through to a sandbox's agent or ports

The `reconciler` makes the changes that nobody asks for, such as those at a deadline or a restart.
All of them then call `steps/`, where each change of state has a file. The steps work on these:

    records     the truth, in the database; the `index` keeps a little of it in memory
    node        the slots on this host, and their attachments
    ownership   whether this process may act on a sandbox; `cluster/` has the leased kind

`journal`, `events`, `metrics` and `transcripts` keep what a team can read about its sandboxes.
`oom` reports a kill for lack of memory to them. `history` has the events that webhooks are sent,
from which `team_metrics` counts what ran. `meter` and `stored` count what teams use, `weights`
divides the CPUs between teams, and `variables` encrypts part of each record.
"""
