"""Reads a command's graph, says what was read, and declares the command's outputs."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import click
from click.core import ParameterSource

from streamplan.cli.console import note, progress_bar
from streamplan.cli.options import Reading
from streamplan.loading.input_files import input_files
from streamplan.loading.recall import load_for, recalled_reading, recalled_rules
from streamplan.models.errors import InputError
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.reporting.result import introduce
from streamplan.system.outputs import Outputs


def declare_outputs(named: Iterable[str | None], reading: Reading, *inputs: object) -> Outputs:
    """Refuse, before any work, an output that cannot be written or would replace an input. Plans count as inputs."""
    outputs = Outputs(input_files(*inputs, reading.profile, hardware=reading.hardware))
    outputs.name(*named)
    return outputs


def read_graph(source: str, reading: Reading, *plans: Plan) -> tuple[Graph, dict[str, Any]]:
    """Load the graph, and return it with the arguments of `load_graph` used: the user's, else the plans'."""
    given = reading._asdict()
    arguments = recalled_reading(source, plans, given)
    if recalled := {
        key: value for key, value in arguments.items() if key != "hardware" and value and value != given[key]
    }:
        note(f"Reading it as the plan was solved: {as_flags(recalled)}")
    with progress_bar() as show:
        show(0, f"reading {source}")
        graph, _ = load_for(plans, source, arguments | {"progress": lambda done: show(done, "reading the profile")})
    assert graph.hardware is not None
    try:
        require_fit(graph, graph.hardware)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    note(introduce(graph))
    return graph, arguments


def request_arguments(options: Mapping[str, Any], *plans: Plan) -> dict[str, Any]:
    """Collect the arguments of `Request`: the user's flags, else the plans' rules, else the defaults."""
    source_of = click.get_current_context().get_parameter_source
    given = {key: value for key, value in options.items() if source_of(key) is not ParameterSource.DEFAULT}
    arguments = recalled_rules(plans, given)
    if recalled := {key: value for key, value in arguments.items() if key not in given}:
        note(f"Keeping the plan's rules: {as_flags(recalled)}")
    return {**options, **arguments}


def as_flags(arguments: Mapping[str, Any]) -> str:
    """Spell these arguments as flags of the running command."""
    options = {option.name: option for option in click.get_current_context().command.params}
    words: list[str] = []
    for key, value in arguments.items():
        if isinstance(value, bool):
            words += options[key].opts[:1] if value else options[key].secondary_opts[:1]
            continue
        if isinstance(value, Mapping):
            value = tuple(f"{name}={size}" for name, size in value.items())
        for one in value if isinstance(value, tuple) else [value]:
            words += options[key].opts[0], str(one)
    return shlex.join(words)


def announce_compiling() -> None:
    """From here to the end of the command, say so once if numba finds no stored machine code."""
    from streamplan.cli import compiling

    compiling.announce()
