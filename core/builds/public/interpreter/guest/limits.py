"""The interpreter's fixed limits. docs/code-interpreter.md lists them."""

MIB = 1024 * 1024

REQUEST_BYTES = 16 * MIB
OUTPUT_BYTES = 64 * MIB
CONTEXTS = 32
QUEUED_CELLS = 64
FRAME_VALUES = 1_000_000
START_SECONDS = 600  # Only for a kernel that hangs. One that dies is noticed at once.
INTERRUPT_SECONDS = 5
KEEPALIVE_SECONDS = 5
