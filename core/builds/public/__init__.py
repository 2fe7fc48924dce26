"""Counterparts of E2B's public templates: `interpreter`, and `not_built` for the missing ones."""
