"""The code interpreter: `template` is its build recipe, and `guest` is what runs in the sandbox."""
