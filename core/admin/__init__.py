"""The operator's operations that span several packages.

The native API calls these, and the command line calls that API. An operation on one kind of record,
such as making a key or changing a quota, is in the package that owns the record.

keys        opening the keyring, on one machine or in a cluster
rotation    replacing the server's keys and teams' data keys
encrypting  encrypting what the first release stored
teams       removing all that a deleted team owns
changes     the log of what operators have changed
secrets     secrets of every scope, by the names that an operator uses
audit       the egress audit log of every team
nodes       the report on a deployment's machines, and cordoning one
backup      backing up and restoring a data directory, in the file format of `archive`
backup_key  the keys that backups are encrypted with
setup       preparing a machine, and removing a data directory from it
xterm       fetching the console's terminal, as part of that preparation
"""
