"""`streamplan model`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from streamplan.cli.help_groups import GroupedHelpCommand
from streamplan.cli.options import Reading, graph_options, json_option, request_options


@click.command(cls=GroupedHelpCommand)
@click.argument("source", metavar="GRAPH")
@click.option(
    "-o", "--output", metavar="FILE", help="The model: .mps or .lp, or for CP-SAT .pb or .pbtxt. Or the plan."
)
@click.option("--solution", metavar="FILE", help="Read a solver's solution of the model, and make a checked plan.")
@click.option(
    "--method", type=click.Choice(["milp", "cpsat"]), help="Whose model.  [default: by the file's name or content]"
)
@graph_options
@request_options
@json_option
def model(
    source: str, output: str | None, solution: str | None, reading: Reading, as_json: bool, **options: Any
) -> None:
    """Write the MILP or CP-SAT model of GRAPH for any solver, or read a solution back.

    To read one, give the same GRAPH and options as when the model was written.
    """
    import streamplan
    from streamplan.cli import console, inputs
    from streamplan.formats.result_json import result_to_json
    from streamplan.loading.recall import record_reading
    from streamplan.reporting.result import sections

    options["method"] = options["method"] or _method_of(output, solution)
    inputs.declare_outputs([output], reading, source, solution)
    graph, read = inputs.read_graph(source, reading)
    formulation = streamplan.formulate(graph, **inputs.request_arguments(options))
    if solution:
        plan = replace(formulation.read(solution), read_with=record_reading(source, read))
        assert plan.result is not None
        if output:
            streamplan.save(plan, output)
        console.print_json(result_to_json(plan.result)) if as_json else console.print_sections(sections(plan.result))
    elif output:
        formulation.write(output)
        variables, exact = len(formulation.variable_names), formulation.is_exact
        if as_json:
            console.print_json({"method": options["method"], "variables": variables, "exact": exact})
        optimum = "that of the best plan" if exact else "not always that of a plan, as the model relaxes a rule"
        console.note(f"The model has {variables:,} variables. Its optimum, in microseconds, is {optimum}.")
    console.note(f"Wrote {output}." if output else "Add -o plan.json to keep the plan.")


def _method_of(output: str | None, solution: str | None) -> str:
    from streamplan.driver.formulation import SUFFIXES
    from streamplan.formats.content import read_bytes
    from streamplan.formats.solver_solutions import is_from_cpsat
    from streamplan.formats.text import decode_text

    if solution:
        return "cpsat" if is_from_cpsat(decode_text(read_bytes(solution), solution)) else "milp"
    for method, suffixes in SUFFIXES.items():
        if Path(output or "").suffix.lower() in suffixes:
            return method
    raise click.UsageError("give -o with a name that ends in .mps or .lp, or for CP-SAT in .pb or .pbtxt.")
