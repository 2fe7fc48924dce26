"""The types that every layer shares. Nothing here does I/O.

Start with `sandbox`, which is the record of one sandbox, and `states`, which is the table of the
moves that it can make. `errors` has every error that the server raises on purpose.
"""
