"""The sandbox server, apart from E2B's wire format and the program that starts it.

Its packages are layers, and each imports only from those below it. docs/architecture.md lists them,
and follows a create and a command through their files.
"""
