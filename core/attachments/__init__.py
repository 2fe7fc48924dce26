"""What a sandbox has besides its machine."""
