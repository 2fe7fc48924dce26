"""The code interpreter, as it runs inside a sandbox. The host copies this folder and imports none.

`install.sh` makes the folder importable as `space_interpreter`, and `start.sh` runs `server`.

    server      the routes of port 49999
    contexts    which contexts exist, and the default of each language
    context     one context: its queue of cells, interrupts, and replacing a dead kernel
    kernel      one Jupyter kernel's process and sockets
    cell        one run, and its output on the way to the client
    events      Jupyter's messages as the lines that the SDKs read
    languages   each language's names, and the command that starts its kernel

`kernels/` (Python, Bash) and `node/` (JavaScript, TypeScript) run in the kernels' own processes.
A kernel takes a run's variables from the request's metadata, so it needs no hidden cells. Before
each cell it reads the sandbox's variables, and thereby notices that it has been cloned.
"""
