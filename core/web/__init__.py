"""What the native API and E2B's have in common."""
