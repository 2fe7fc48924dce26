"""Every error that the engine raises on purpose. The message names the cause and the next step.

SpaceError
├── InvalidRequest          the caller must change the request
│   └── TooLarge
├── NotBuilt                a known feature that this release lacks
├── Unauthorized            no valid key, token, signature or user name
├── Forbidden               a sandbox's ports are private, and the token is wrong
├── NotFound                a sandbox, template, snapshot, key, secret, path, process or watcher
├── AlreadyExists
├── Conflict                not in the sandbox's present state
│   └── Unrestorable        a memory image that cannot run here
│       └── SavedUnresponsive
├── Busy                    try again shortly
│   └── Unavailable         a cluster's database, bucket or node does not answer
│       └── Elsewhere       another node has the sandbox, or has just changed it
├── Exhausted               a limit was reached; the same request may succeed later
│   ├── OverQuota
│   │   └── TeamFull        the quota on what runs at once
│   ├── HostFull
│   └── DiskFull
├── DeadlineExceeded
├── BuildFailed             a step of a template's build
│   └── NotReady            its start or ready command, then or in a new sandbox
├── SandboxGone             a call inside a sandbox that is not running
├── PortClosed              nothing listens on that port of the sandbox
├── GuestError              the guest could not do what was asked
│   └── GuestUnreachable    or did not answer, or answered nonsense
└── HostError               the operator must mend the machine or the settings
"""

from collections.abc import Callable


class SpaceError(Exception):
    pass


Refusal = Callable[[], SpaceError]


class InvalidRequest(SpaceError):
    pass


class TooLarge(InvalidRequest):
    pass


class NotBuilt(SpaceError):
    pass


class Unauthorized(SpaceError):
    pass


class Forbidden(SpaceError):
    pass


class NotFound(SpaceError):
    pass


class AlreadyExists(SpaceError):
    pass


class Conflict(SpaceError):
    pass


class Unrestorable(Conflict):
    pass


class SavedUnresponsive(Unrestorable):
    pass


class Busy(SpaceError):
    pass


class Unavailable(Busy):
    pass


class Elsewhere(Unavailable):
    pass


class Exhausted(SpaceError):
    pass


class OverQuota(Exhausted):
    pass


class TeamFull(OverQuota):
    pass


class HostFull(Exhausted):
    pass


class DiskFull(Exhausted):
    pass


class DeadlineExceeded(SpaceError):
    pass


class BuildFailed(SpaceError):
    pass


class NotReady(BuildFailed):
    pass


class SandboxGone(SpaceError):
    pass


class PortClosed(SpaceError):
    pass


class GuestError(SpaceError):
    pass


class GuestUnreachable(GuestError):
    pass


class HostError(SpaceError):
    pass
