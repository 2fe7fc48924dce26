"""The one error that the runner raises on purpose."""


class CannotRun(Exception):
    """The run cannot take place. The message names the cause and the next step."""
