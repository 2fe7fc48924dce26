"""What a template sets for the sandboxes that start from it."""

import dataclasses
import re
from collections.abc import Mapping


@dataclasses.dataclass(frozen=True)
class Startup:
    """A start and a ready command, with the surroundings of the build that set them."""

    start: str | None
    ready: str
    user: str
    cwd: str | None
    env: Mapping[str, str] = dataclasses.field(repr=False)

    @property
    def sleep(self) -> float | None:
        """The seconds, if the ready command merely sleeps."""
        match = re.fullmatch(r"\s*sleep\s+([0-9]{1,9}(?:\.[0-9]+)?)s?\s*", self.ready)
        return float(match[1]) if match else None


@dataclasses.dataclass(frozen=True)
class Defaults:
    """What a template sets for its sandboxes."""

    user: str = "root"
    cwd: str | None = None
    env: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    build_env: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)  # For steps.
    startup: Startup | None = None

    def blanked(self) -> "Defaults":
        """What is left in the clear when the rest is encrypted."""
        return Defaults(self.user, self.cwd)
