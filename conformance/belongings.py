"""What a case makes on the server, and its removal however the case ends."""

import itertools
import uuid
from contextlib import ExitStack

from e2b import Sandbox, SandboxQuery, SandboxState, Secret, Template, Volume

from conformance.waiting import LIFETIME, PATIENCE

_in_use: list["Belongings"] = []


def all_of(pages):
    found = []
    while pages.has_next:
        found += pages.next_items()
    return found


def kill_every_command() -> None:
    """In the running sandboxes that this process has labelled. Safe to call from any thread."""
    for belongings in _in_use.copy():
        for info in belongings.labelled():
            if info.state == SandboxState.RUNNING:
                commands = Sandbox.connect(info.sandbox_id).commands
                for process in commands.list():
                    commands.kill(process.pid)


def _destroy_volume(name):
    for found in Volume.list():
        if found.name == name:
            Volume.destroy(found.volume_id)


class Belongings:
    """A context manager. Each removal is tried, whether or not the one before it failed."""

    def __init__(self):
        self.label = {"conformance": uuid.uuid4().hex}
        self._names = (f"conformance-{self.label['conformance']}-{n}" for n in itertools.count())
        self._sandboxes, self._stored = ExitStack(), ExitStack()

    def __enter__(self):
        _in_use.append(self)
        return self

    def __exit__(self, *_):
        _in_use.remove(self)
        # Sandboxes go first, because E2B deletes no template that one of them uses.
        with self._stored, self._sandboxes:
            for info in self.labelled():
                self._sandboxes.callback(Sandbox.kill, info.sandbox_id)

    def create(self, template=None, **options):
        usual = {"timeout": LIFETIME, "metadata": self.label, "request_timeout": PATIENCE}
        sandbox = Sandbox.create(template, **usual | options)
        self._sandboxes.callback(Sandbox.kill, sandbox.sandbox_id)
        return sandbox

    def snapshot_of(self, source, name=None, **options):
        """Returns the snapshot's id."""
        return self.adopt(
            source.create_snapshot(name, request_timeout=PATIENCE, **options).snapshot_id
        )

    def adopt(self, snapshot_id):
        self._stored.callback(Sandbox.delete_snapshot, snapshot_id)
        return snapshot_id

    def template_name(self):
        """For a template or a snapshot. Nobody else has it, so what bears it can be deleted."""
        name = next(self._names)
        self._stored.callback(Template.delete, name, request_timeout=PATIENCE)
        return name

    def secret_name(self):
        name = next(self._names)
        self._stored.callback(Secret.destroy, name)
        return name

    def volume_name(self):
        name = next(self._names)
        self._stored.callback(_destroy_volume, name)
        return name

    def volume(self):
        return Volume.create(self.volume_name(), request_timeout=PATIENCE)

    def labelled(self):
        """The label also finds forks, and a sandbox whose create reply was lost or retried."""
        listed = all_of(Sandbox.list(SandboxQuery(metadata=self.label)))
        # A server that ignores the filter must not cost anyone else a sandbox.
        return [info for info in listed if self.label.items() <= info.metadata.items()]
