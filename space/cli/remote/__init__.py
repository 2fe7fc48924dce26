"""The commands that are clients of the native API. They work on any system, without root."""
