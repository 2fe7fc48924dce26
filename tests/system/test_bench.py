"""`space bench`. What it reports is checked here, and never how fast anything was."""

import json
import os
import subprocess

import pytest

from conformance.bench.figures import Figure
from tests.harness import ledger
from tests.harness.hosts import ThisMachine

QUICK = ("--samples", "10", "--at-once", "3", "--mebibytes", "1")


def bench(server, *words, **variables):
    env = {"PATH": os.defpath, "E2B_API_KEY": server.env["E2B_API_KEY"], **variables}
    command = [server.host.space, "bench", "--url", server.url, *QUICK, *words]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_every_measure_is_reported_and_only_its_own_sandboxes_are_removed(container, create):
    bystander, before = create(container), ledger.states(container)
    done = bench(container, "--json")
    assert done.returncode == 0, done.stderr
    figures = {each["name"]: each for each in json.loads(done.stdout)["figures"]}

    def samples(prefix):
        return sum(each["samples"] for name, each in figures.items() if name.startswith(prefix))

    assert samples("Create to first command, serial, pool ") == 10
    assert samples("Create to first command, 3 at once, pool ") == 12
    assert not any("unknown" in name for name in figures)
    assert [samples(name) for name in ("Command", "Pause", "Resume", "Fork")] == [50, 10, 10, 2]
    for name in ("Output", "Upload", "Download", "Streamed download"):
        assert figures[f"{name} of 1 MiB"]["unit"] == "MiB/s"
    assert ledger.states(container).keys() <= before.keys()
    assert bystander.is_running()


@pytest.mark.slow
def test_a_temporary_servers_figures_say_what_they_were_measured_on():
    command = [ThisMachine.space, "bench", "--runtime", "container", *QUICK, "--json"]
    machine = json.loads(subprocess.check_output(command))["machine"]
    assert "container runtime" in machine
    assert f"{os.cpu_count()} cores" in machine


@pytest.mark.slow
def test_a_measure_that_fails_is_named_and_fails_the_run(container):
    done = bench(container, "--template", "missing")
    assert done.returncode == 1
    assert "'missing' not found" in done.stderr


@pytest.mark.slow
def test_a_wrong_key_stops_it_before_it_starts(container):
    done = bench(container, E2B_API_KEY="e2b_" + "0" * 40)
    assert (done.returncode, done.stdout) == (2, "")
    assert "key" in done.stderr


def test_the_tail_is_the_slow_end_of_times_and_of_rates():
    seconds = [n / 1000 for n in range(100, 0, -1)]
    assert Figure.of("", seconds) == Figure("", "ms", 100, 50.5, 90, 99)
    assert Figure.of("", seconds, 99) == Figure("", "MiB/s", 100, 1960.4, 1100, 1000)
