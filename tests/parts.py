"""A pytest plugin that divides the tests into parts, each of which is one run of pytest.

`make test` runs the parts that have no slow tests, side by side. Every other part has a target of
its own, `make test-NAME`. CONTRIBUTING.md describes them.

A test belongs to the part of its kind that lists the longest prefix of its id. One part of each
kind lists the empty prefix, so a new test always has a part.
"""

import pytest

_CONFORMANCE = "system/test_conformance.py::test_all_of_it_on_firecracker"
_CRASHES = "system/test_crashes.py::"
_ROOM = "system/test_room.py::"
_COMMANDS = ("backup", "bench", "cli", "install", "run", "users_packages", "wire_faults")
_TEAMS = [f"system/test_{each}.py" for each in ("keys", "neighbours", "usage")]

QUICK = {"quick-system": ["system/"], "quick-rest": ["", "system/public/", *_TEAMS]}
QUICK_ON_FIRECRACKER = {"quick-firecracker": [""]}
SLOW = {
    "system": [""],
    "acknowledged": ["system/test_acknowledged.py"],
    "commands": [f"system/test_{each}" for each in _COMMANDS],
    "clients": ["clients/", "frameworks/"],
    "console": ["console/"],
    "console-variants": ["console/test_variants.py"],
    "interfaces": ["api/", "system/interpreter/"],
    "public-templates": ["system/public/", "system/test_public_templates.py"],
    "cluster": ["cluster/"],
    "cluster-faults": ["cluster/test_faults.py", "cluster/test_acknowledged.py"],
    "deployment": ["deployment/", "kubernetes/"],
    "pods": ["kubernetes/test_pod"],
}
SLOW_ON_FIRECRACKER = {
    "vm-system": [""],
    "vm-isolation": ["system/test_egress_policy.py", "system/test_limits.py"],
    "vm-confinement": ["kubernetes/test_confinement.py"],  # It boots a lab of its own.
    "vm-services": ["system/test_services.py"],
    "vm-nesting": ["system/test_nesting.py"],
    "vm-docker": ["system/test_nesting.py::test_docker"],
    "vm-disk": [_ROOM, "system/test_records_on_a_full_btrfs.py"],
    "vm-disk-holds": [f"{_ROOM}test_the_disk_is_guarded", f"{_ROOM}test_a_writer"],
    "vm-capacity": ["system/test_capacity.py", "system/test_backup.py"],
    "vm-load": ["system/test_leaks.py"],
    "vm-model": ["system/test_state_machine.py"],
    "vm-upgrades": ["system/test_upgrade"],
    "vm-old-backup": ["system/test_upgrade_from_release.py::test_the_backup"],
    "vm-volumes": ["system/test_volumes.py", f"{_CONFORMANCE}[volumes]"],
    "vm-cluster": ["cluster/"],
    "vm-console": ["console/"],
    "vm-interpreter": ["system/test_interpreter_on_firecracker.py"],
    "vm-public-templates": ["system/test_public_templates"],
    "vm-crashes": [_CRASHES],
    "vm-crashes-pausing": [f"{_CRASHES}test_pause"],
    "vm-crashes-saving": [f"{_CRASHES}test_{each}" for each in ("suspend", "snapshot", "rollback")],
    "vm-conformance": [_CONFORMANCE],
    "vm-conformance-lifecycle": [f"{_CONFORMANCE}[lifecycle]"],
    "vm-conformance-memory": [f"{_CONFORMANCE}[memory]"],
    "vm-conformance-builds": [f"{_CONFORMANCE}[builds]"],
    "vm-conformance-templates": [f"{_CONFORMANCE}[templates]"],
}
ALL = QUICK | QUICK_ON_FIRECRACKER | SLOW | SLOW_ON_FIRECRACKER


def part_of(item):
    if item.get_closest_marker("firecracker"):
        quick, slow = QUICK_ON_FIRECRACKER, SLOW_ON_FIRECRACKER
    else:
        quick, slow = QUICK, SLOW
    parts = slow if item.get_closest_marker("slow") else quick
    test = item.nodeid.removeprefix("tests/")
    matches = [(each, name) for name in parts for each in parts[name] if test.startswith(each)]
    return max(matches, key=lambda match: len(match[0]))[1]


def pytest_addoption(parser):
    parser.addoption("--part", choices=ALL, help="run only the tests of this part")
    parser.addoption("--list-parts", action="store_true", help="print each test's part, and stop")


@pytest.hookimpl(trylast=True)  # After the tests that need Firecracker have been marked.
def pytest_collection_modifyitems(config, items):
    if part := config.getoption("--part"):
        config.hook.pytest_deselected(items=[item for item in items if part_of(item) != part])
        items[:] = [item for item in items if part_of(item) == part]


def pytest_runtestloop(session):
    if session.config.getoption("--list-parts") and not session.testsfailed:
        for item in session.items:
            print(part_of(item), item.nodeid)
        return True
    return None
