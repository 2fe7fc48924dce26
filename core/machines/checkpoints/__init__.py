"""Sandboxes at rest, and where they are kept."""
