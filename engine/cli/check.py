"""`streamplan check`."""

from typing import Any

import click

from streamplan.cli.options import CAPACITIES, OBJECTIVES, ORDERS, Reading, graph_options, json_option


@click.command()
@click.argument("source", metavar="GRAPH")
@click.argument("plan_path", metavar="PLAN")
@graph_options
@click.option("--capacity", type=CAPACITIES, help="The promise to hold it to.  [default: the plan's own, else queue]")
@click.option("--order", type=ORDERS, help="With fixed, streams must keep the graph order.  [default: the plan's own]")
@click.option("--objective", type=OBJECTIVES, help="With throughput, give the period too.  [default: the plan's own]")
@click.option("--timeline", is_flag=True, help="Draw the simulated timeline; with --json, on stderr.")
@json_option
def check(source: str, plan_path: str, reading: Reading, as_json: bool, timeline: bool, **promises: Any) -> None:
    """Check PLAN against GRAPH, and simulate it.

    Exits with 1 if the plan is not valid, and names the culprit.
    """
    import streamplan
    from streamplan.cli import console, inputs
    from streamplan.costs.describe import describe_durations
    from streamplan.formats.result_json import verdict_to_json
    from streamplan.reporting.core_limits import limit_lines, limit_outcomes
    from streamplan.reporting.result import check_section
    from streamplan.reporting.sections import untitled

    plan = streamplan.load_plan(plan_path)
    graph, _ = inputs.read_graph(source, reading, plan)
    verdict = streamplan.check(graph, plan, graph.hardware, **promises)
    lines = console.timeline(graph, graph.hardware, plan, err=as_json) if timeline and verdict else []
    limits = limit_outcomes(graph, graph.hardware, plan) if verdict and graph.hardware else {}
    if as_json:
        console.print_sections([untitled(*lines, "")] if lines else [], err=True)
        durations = {"durations": describe_durations(graph)} if verdict else {}
        console.print_json(verdict_to_json(verdict) | durations | ({"limited_ops": limits} if limits else {}))
    else:
        console.print_sections([untitled(*lines), untitled(*limit_lines(limits)), check_section(verdict, graph)])
    if not verdict:
        raise click.exceptions.Exit(1)
