"""The code interpreter as it runs in a sandbox. The host copies this folder and never imports it.

`install.sh` makes the folder importable as `space_interpreter`, and `start.sh` runs `server`, which
serves port 49999. `errors` and `limits` define its refusals.

`contexts` keeps the contexts, each of which queues runs of code (`cell`) for one Jupyter `kernel`.
`languages` says how each kernel starts, `events` translates its messages for the SDKs, and `pipes`
collects the output of its child processes.

`kernels/` (Python, Bash) and `node/` (JavaScript, TypeScript) run in the kernels' own processes. A
kernel takes a run's variables from the request's metadata, so it needs no hidden cells. Before each
cell it reads the sandbox's variables (`environment`), to notice whether it has been cloned. R and
Java have the usual kernels, IRkernel and JJava, which get their variables through `assignments`.
"""
