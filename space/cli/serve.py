"""`space serve`."""

from collections.abc import Mapping

from core.model.settings import FIELDS, Settings
from space import server
from space.cli import systemd
from space.cli.env import print_exports
from space.cli.options import with_settings
from space.cluster import api, node


@with_settings(*FIELDS)
def serve(settings: Settings) -> None:
    """Serve sandboxes. Each flag is also a SPACE_* variable and a key in the --config file."""

    def announce(variables: Mapping[str, str], is_first: bool) -> None:
        if not is_first or systemd.output_is_the_journal():  # Output often ends up in a log.
            print("SPACE is ready. `space env` prints your program's variables.", flush=True)
        else:
            print("\nSPACE is ready. Give your program these variables:\n")
            print_exports(variables)
        systemd.report_ready()

    if settings.role == "api":
        api.serve(settings)
    elif settings.role == "node":
        node.serve(settings)
    else:
        server.serve(settings, announce)
