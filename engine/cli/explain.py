"""`streamplan explain`."""

from typing import Any

import click

from streamplan.cli.options import OBJECTIVES, Reading, graph_options, json_option


@click.command()
@click.argument("source", metavar="GRAPH")
@click.argument("plan_path", metavar="PLAN")
@graph_options
@click.option("--measured", metavar="PROFILE", help="A profile of the applied plan, to lay beside the prediction.")
@click.option("--op", metavar="NAME", help="Say only why this op starts when it does, cause by cause.")
@click.option("--objective", type=OBJECTIVES, help="With throughput, explain the period.  [default: the plan's own]")
@click.option("--resolve/--no-resolve", default=True, help="Solve again to price changes.  [default: on]")
@click.option("--time-limit", "time_limit_s", type=float, metavar="SECONDS", help="For all re-solves together.")
@click.option("--work-limit", type=int, metavar="N", help="Count work, so that results repeat.  [default: 1500]")
@click.option("--seed", type=int, default=0, show_default=True, metavar="N", help="Seeds the re-solves.")
@json_option
def explain(source: str, plan_path: str, reading: Reading, as_json: bool, **options: Any) -> None:
    """Say where PLAN's time goes, what limits it, and what would help.

    Exits with 1 if the plan cannot run, and names the culprit.
    """
    import streamplan
    from streamplan.cli import console, inputs
    from streamplan.reporting.explanation import terminal_sections
    from streamplan.reporting.explanation_json import to_json
    from streamplan.reporting.waits import chain_section

    plan = streamplan.load_plan(plan_path)
    graph, _ = inputs.read_graph(source, reading, plan)
    options["resolve"] &= options["op"] is None
    if options["resolve"]:
        inputs.announce_compiling()
    with console.progress_bar() as show:
        found = streamplan.explain(graph, plan, graph.hardware, progress=show, **options)
    if as_json:
        console.print_json(to_json(found))
    elif found.chain:
        console.print_sections([chain_section(found.chain)])
    else:
        lines = console.timeline(graph, graph.hardware, plan) if found.valid else []
        console.print_sections(terminal_sections(found, lines))
    if not found.valid:
        raise click.exceptions.Exit(1)
