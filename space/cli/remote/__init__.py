"""The commands that are clients of the native API. They work on any system, without root.

`connecting` chooses the server and the key, and `client` makes the calls. `sandboxes`, `templates`
and `nodes` declare the commands, which use `running` for exec and shell, and `copying` for cp.
"""
