"""The guest agent, which runs in every sandbox on both runtimes.

It runs on its own Python from the tools disk, and imports only a little of the standard library,
because each module costs memory in every sandbox. `main` accepts connections, reaps children and
enforces deadlines. Each connection (`channel`) gets a thread that serves one call at a time with
blocking code, so a slow reader or a hung mount stalls only its own call. `wire` is the protocol,
and `calls` lists the operations. Processes and watchers outlive the connection that made them.

`init.c` starts the agent, and makes the user's `namespace`. Commands are in `processes`, `process`,
`spawn`, `launch.c` and `advice`. File calls are in `tree`, `entries`, `transfers`, `spool` and
`locks`, and watches in `watchers` and `inotify`. Pauses and clones use `freezer`, `identity` and
`connections`. The rest are `accounts`, `cgroup`, `disk`, `memory`, `services`, `trust`, `tunnel`,
`usage` and `volumes`.
"""
