"""Every error that is raised on purpose. Its message names the cause and the next step."""

from collections.abc import Callable


class SpaceError(Exception):
    """The root of them all."""


Refusal = Callable[[], SpaceError]


class InvalidRequest(SpaceError):
    """The caller must change the request."""


class TooLarge(InvalidRequest):
    """The request is over a limit on its size."""


class NotBuilt(SpaceError):
    """A known feature that this release lacks."""


class Unauthorized(SpaceError):
    """No valid key, token, signature or user name."""


class Forbidden(SpaceError):
    """The key or token that was sent does not allow this."""


class KeyWithdrawn(Forbidden):
    """The team has withdrawn the key that its data is encrypted under."""


class NotFound(SpaceError):
    """No such sandbox, template, snapshot, key, secret, path, process or watcher."""


class AlreadyExists(SpaceError):
    """The name or path is taken."""


class Conflict(SpaceError):
    """Not possible in the sandbox's present state."""


class Unrestorable(Conflict):
    """A checkpoint cannot be started here."""


class SavedUnresponsive(Unrestorable):
    """The agent had already stopped answering when its memory was saved."""


class Busy(SpaceError):
    """The caller should try again shortly."""


class StillBuilding(Busy):
    """A public template is being built for its first use."""


class Unavailable(Busy):
    """A cluster's database, bucket or node does not answer."""


class Elsewhere(Unavailable):
    """Another node has the sandbox, or has just changed it."""


class Exhausted(SpaceError):
    """A limit was reached. The same request may succeed later."""


class RateLimited(Exhausted):
    """The team has sent more requests in a second than its quota allows."""


class OverQuota(Exhausted):
    """The team's quota does not allow this."""


class TeamFull(OverQuota):
    """The team's quota on what runs at once does not allow this."""


class HostFull(Exhausted):
    """This machine takes no more sandboxes."""


class DiskFull(Exhausted):
    """The host's disk, or the sandbox's, has no room."""


class DeadlineExceeded(SpaceError):
    """A call or a request body took too long."""


class BuildFailed(SpaceError):
    """A step of a template's build failed."""


class NotReady(BuildFailed):
    """A template's start or ready command failed, in its build or in a new sandbox."""


class SandboxGone(SpaceError):
    """A call was made inside a sandbox that is not running."""


class PortClosed(SpaceError):
    """Nothing listens on that port of the sandbox."""


class GuestError(SpaceError):
    """The guest could not do what was asked."""


class GuestUnreachable(GuestError):
    """The guest did not answer, or answered nonsense."""


class HostError(SpaceError):
    """The operator must mend the machine or the settings."""
