"""`space`, with public templates that install nothing, and that only the tests' origins serve."""

from core.builds.public.catalogue import CATALOGUE
from core.builds.public.template import PublicTemplate
from space.cli import main

STAMP = "cat /proc/sys/kernel/random/uuid > /stamp"
STEPS = {
    "small": [STAMP],
    "gated": [STAMP, "curl -fsSN http://a.test/stream | tee /fetched"],
    "needy": [STAMP, "curl -fsS http://packages.test/ > /fetched"],
    "parent": [f"{STAMP}; echo parent > /who"],
}

if __name__ == "__main__":
    CATALOGUE.update({name: PublicTemplate(name, name, STEPS[name], 256) for name in STEPS})
    main()
