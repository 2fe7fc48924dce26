"""The operator's operations that span several packages.

The command line and the native API both call these. An operation on one kind of record, such as
making a key or changing a quota, is in the package that owns the record.

keys        the keys for access tokens, secrets and the gateway's certificates
secrets     secrets of every scope, by the names that an operator uses
audit       the egress audit log of every team
nodes       the report on a deployment's machines
backup      backing up and restoring a data directory, in the file format of `archive`
setup       preparing a machine, and removing a data directory from it
xterm       fetching the console's terminal, as part of that preparation
"""
