import subprocess
import sys
from importlib import metadata

import click
import pytest
from click.testing import CliRunner
from random_graphs import chain

import streamplan

HEAVY = {"numba", "matplotlib", "ortools", "onnx", "plotly", "networkx", "pulp"}
SPY = """
import sys
from streamplan.cli import main
assert not main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.parametrize(
    "line",
    ["--help", "check g.json p.json", "convert g.json -o c.json", "hardware", "export g.json p.json --to trace -o t"],
)
def test_a_command_that_does_not_plan_loads_no_heavy_library(cli, line):
    graph = chain(3)
    streamplan.save(graph, "g.json")
    streamplan.save(streamplan.Plan((streamplan.Stream(tuple(op.name for op in graph.ops)),)), "p.json")
    done = subprocess.run([sys.executable, "-c", SPY, *line.split()], capture_output=True, text=True, check=True)
    assert not HEAVY & set(done.stdout.splitlines()[-1].split())


def test_each_public_name_loads():
    assert streamplan.__all__ == dir(streamplan) and "solve" in streamplan.__all__
    assert all(getattr(streamplan, name).__name__ == name for name in streamplan.__all__)
    assert not hasattr(streamplan, "nothing")


def test_the_version_is_the_installed_one(cli):
    assert cli("--version").stdout.split()[-1] == streamplan.__version__ == metadata.version("streamplan")


@pytest.mark.parametrize(("compiles", "notes"), [(0, 0), (2, 1)])
def test_compiling_is_announced_once_and_only_if_it_happens(compiles, notes):
    import numba

    from streamplan.cli.inputs import announce_compiling

    @click.command()
    def command():
        announce_compiling()
        for _ in range(compiles):
            numba.njit(lambda: 1)()

    done = CliRunner().invoke(command, catch_exceptions=False)
    assert (done.stdout, done.stderr.count("Compiling the planners")) == ("", notes)
