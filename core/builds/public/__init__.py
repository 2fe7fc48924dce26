"""The recipes of the public templates, which are the counterparts of E2B's.

`catalogue` lists them, and `template` has what they are written with. Each folder is one recipe: a
`template.py`, and the files that it copies into the sandbox.
"""
