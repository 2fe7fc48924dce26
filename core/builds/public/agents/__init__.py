"""The coding agents: `template` has their recipes, and `node.sh` installs a newer Node."""
