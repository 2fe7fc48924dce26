"""The migration report of `space run`: what a program used, and what would surprise its owners.

tap           watches requests pass, and makes a `Call` of each, which names its features
findings      the calls that work differently here, or that fail because of this server
tally         counts all of these within limits, and writes the counts as text or as JSON

The program is kept from calling hosted E2B meanwhile:

hosted        lists E2B's host names, and refuses calls to them with the cause
diverting     makes those names lead there, for that program alone, even past an HTTP proxy

The report keeps only what these files pick out of a request. It keeps no keys, variables, commands
or files, unless an error's message quotes one.
"""
