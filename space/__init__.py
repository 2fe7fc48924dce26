"""The `space` program: its command line, its port, and the wiring of the parts in `core`."""
