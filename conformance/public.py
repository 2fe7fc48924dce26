"""Starting from a public template, which a server may have to build first, or may lack."""

import pytest
from e2b import SandboxException, ServiceBusyException

MARKS = [pytest.mark.public_template, pytest.mark.timeout(3600)]


def when_built(create, template, **options):
    while True:
        try:
            return create(template, **options)
        except (SandboxException, ServiceBusyException) as error:
            if getattr(error, "status_code", None) == 404:
                pytest.skip(f"The server lacks the template {template}: {error}")
            if "is being built" not in str(error):
                raise
